"""YAML documents, read by PyYAML's loader within our limits."""

from collections.abc import Iterator
from typing import Any

import yaml

from kueue_exporter.kube.files import limits
from kueue_exporter.kube.files.limits import MIB, TOO_DEEP, Allowance, FileProblem
from kueue_exporter.kube.files.values import Document, KubectlLoader, Unquoted

# What a value costs beside its text, so that a bomb made of empty lists has a size too.
_BYTES_PER_VALUE = 16
_TOO_LARGE = f"is larger than {limits.MAX_YAML_BYTES // MIB} MiB, the limit for YAML; save it with -o json"
_ALIAS_BOMB = f"YAML aliases expand to more than {limits.MAX_ALIAS_BYTES // MIB} MiB, which is the limit"
# Web pages put these in place of spaces, and no editor shows the difference.
_NO_BREAK_SPACE = "\xa0"
_NOT_SPACES = "the file has no-break spaces, which YAML does not take for spaces"
# The keys with which an object or a watch event starts.
_FIRST_KEYS = ("apiVersion", "kind", "object", "type")


class _Loader(KubectlLoader):
    """Keys are text, a value that is not plainly text keeps its type open, and other tags are ignored."""

    yaml_constructors = {}  # noqa: RUF012
    _depth = 0

    # The composer calls these two around each node. It recurses in C, where too much depth ends the process.
    def descend_resolver(self, parent: Any, index: Any) -> None:
        if self._depth > limits.MAX_DEPTH:
            raise FileProblem(TOO_DEEP, _line(parent))
        self._depth += 1

    def ascend_resolver(self) -> None:
        self._depth -= 1

    def construct_scalar(self, node: Any) -> Any:
        if node.tag == "tag:yaml.org,2002:null":
            return None
        return node.value if node.tag == self.DEFAULT_SCALAR_TAG else Unquoted(node.value)

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        self.flatten_mapping(node)
        return {key.value: self.construct_object(value) for key, value in node.value}


def yaml_documents(text: str, allowance: Allowance) -> Iterator[Document]:
    if len(text) > limits.MAX_YAML_BYTES:
        raise FileProblem(_TOO_LARGE)
    limits.check_value_count(text, (",", "[", "{", "- ", ":"), limits.MAX_YAML_VALUES)
    # Files that were joined end to end have a byte order mark at each seam.
    data = text.replace("\n\ufeff", "\n").encode()
    loader = _Loader(data)
    try:
        while loader.check_node() and (root := loader.get_node()):
            sizes: dict[yaml.Node, int] = {}
            for node in _joined_outputs(root):
                _measure(node, sizes, allowance)
                yield Document(_line(node), loader.construct_document(node))
    except RecursionError:
        raise FileProblem(TOO_DEEP) from None
    except yaml.MarkedYAMLError as error:
        raise _problem(error, text) from None
    except yaml.reader.ReaderError as error:
        line = data.count(b"\n", 0, error.position) + 1
        raise FileProblem(f"not valid YAML: {error.reason}", line) from None


def _joined_outputs(root: yaml.Node) -> list[yaml.Node]:
    """`kubectl get -o yaml >> file` writes no `---`, so an output starts where the first key comes again."""
    if not isinstance(root, yaml.MappingNode) or not root.value or root.value[0][0].value not in _FIRST_KEYS:
        return [root]
    outputs: list[yaml.Node] = []
    for key, value in root.value:
        if key.value == root.value[0][0].value:
            outputs.append(yaml.MappingNode(root.tag, [], key.start_mark))
        outputs[-1].value.append((key, value))
    return outputs


def _measure(node: yaml.Node, sizes: dict[yaml.Node, int], allowance: Allowance) -> int:
    """Its size with aliases written out. A node that comes again is an alias, and uses the allowance."""
    if node in sizes:
        if sizes[node] > allowance.alias_bytes:
            raise FileProblem(_ALIAS_BOMB, _line(node))
        allowance.alias_bytes -= sizes[node]
        return sizes[node]
    sizes[node] = limits.MAX_ALIAS_BYTES + 1  # For an alias inside its own anchor.
    if isinstance(node, yaml.ScalarNode):
        size = len(node.value)
    else:
        parts = _keys_and_values(node) if isinstance(node, yaml.MappingNode) else node.value
        size = sum(_measure(part, sizes, allowance) for part in parts)
    sizes[node] = size + _BYTES_PER_VALUE
    return sizes[node]


def _keys_and_values(node: yaml.MappingNode) -> Iterator[yaml.Node]:
    """Refuses the keys that PyYAML would take without a word, and that would lose a field."""
    seen = set()
    for key, value in node.value:
        if not isinstance(key, yaml.ScalarNode):
            raise FileProblem("a key is a list or a map; is this a template?", _line(key))
        if _NO_BREAK_SPACE in key.value and not key.style:
            raise FileProblem(_NOT_SPACES, _line(key))
        if (key.tag, key.value) in seen:
            raise FileProblem("a key is given twice in one map", _line(key))
        seen.add((key.tag, key.value))
        yield from (key, value)


def _line(node: yaml.Node) -> int:
    return int(node.start_mark.line) + 1


def _problem(error: yaml.MarkedYAMLError, text: str) -> FileProblem:
    # libyaml's messages are fixed phrases that quote nothing, unlike those of PyYAML's Python parser.
    problem = f"not valid YAML: {error.problem}"
    line = error.problem_mark.line + 1 if error.problem_mark else None
    if "nesting depth" in problem:
        return FileProblem(TOO_DEEP, line)
    if error.context and error.context_mark:
        problem += f" ({error.context}, from line {error.context_mark.line + 1})"
    if line and "".join(text.split("\n", line)[line - 1 : line]).lstrip(" ").startswith("\t"):
        problem += "; the line is indented with a tab, and YAML takes only spaces"
    if _NO_BREAK_SPACE in text:
        problem += f"; {_NOT_SPACES}"
    return FileProblem(problem, line)
