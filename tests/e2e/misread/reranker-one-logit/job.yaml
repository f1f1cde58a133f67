model: ./model
task: regression
train_file: train.jsonl
text_columns: [query, passage]
max_steps: 1
