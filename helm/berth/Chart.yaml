apiVersion: v2
name: berth
description: Fine-tunes BERT-family and GPT-2 models on the devices you have
type: application
version: 0.5.0
appVersion: "0.5.0"
kubeVersion: ">=1.25.0-0"
keywords: [fine-tuning, transformers, gpu]
maintainers:
  - name: The berth authors
