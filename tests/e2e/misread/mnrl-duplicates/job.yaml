model: ../_tiny
task: embedding
train_file: train.jsonl
validation_file: train.jsonl
learning_rate: 1.0e-12
max_steps: 1
