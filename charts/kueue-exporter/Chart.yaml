apiVersion: v2
name: kueue-exporter
description: Prometheus exporter that says why a Kueue Workload is not running
type: application
version: 0.2.0
appVersion: "0.2.0"
keywords: [kueue, kaiwo, kai, prometheus, exporter]
