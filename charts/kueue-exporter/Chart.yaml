apiVersion: v2
name: kueue-exporter
description: Prometheus exporter that says why a Kueue Workload is not running
type: application
version: 0.3.0
appVersion: "0.3.0"
keywords: [kueue, kaiwo, kai, prometheus, exporter]
