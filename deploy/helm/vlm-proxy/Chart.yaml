apiVersion: v2
name: vlm-proxy
description: A sanitizing proxy for vision-language models, in front of engines that already run
version: 0.2.0
appVersion: 0.2.0
kubeVersion: ">=1.27.0-0"
