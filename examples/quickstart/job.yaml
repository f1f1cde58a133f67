# Sorts support tickets into four queues. docs/jobs.md lists every key.
model: sentence-transformers/all-MiniLM-L6-v2
task: classification
train_file: train.csv
validation_file: validation.csv
max_length: 64
batch_size: 16
num_train_epochs: 8
learning_rate: 1e-4
warmup_ratio: 0.1
output_dir: out
