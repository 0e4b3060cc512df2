// The copy buttons, and forms that agree with the address.
const COPIED_MS = 1500;

document.addEventListener("click", async ({ target }) => {
  if (!target.matches("[data-copy]")) return;
  const command = target.previousElementSibling;
  try {
    await navigator.clipboard.writeText(command.textContent);
    target.textContent = "Copied";
  } catch {
    // Browsers offer the clipboard only over HTTPS and on localhost.
    getSelection().selectAllChildren(command);
    target.textContent = "Selected";
  }
  setTimeout(() => (target.textContent = "Copy"), COPIED_MS);
});

// Going back brings a form back as it was left, not as it was served.
addEventListener("pageshow", ({ persisted }) => {
  const query = new URLSearchParams(location.search);
  for (const form of document.querySelectorAll("form[method=get]")) {
    if (persisted) form.reset();
    for (const input of form.querySelectorAll("input")) input.value ||= query.get(input.name) ?? "";
  }
});
