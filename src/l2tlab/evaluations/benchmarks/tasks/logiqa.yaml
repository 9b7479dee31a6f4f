# lm-eval's own definition names a dataset script, which `datasets` no longer runs.
# The prompt is the harness's, and a test compares the two.
task: logiqa
dataset_path: EleutherAI/logiqa
dataset_kwargs: {data_dir: logiqa}
training_split: train
validation_split: validation
test_split: test
output_type: multiple_choice
doc_to_text: "Passage: {{context}}\nQuestion: {{question}}\nChoices:\n\
  {% for option in options %}{{'ABCD'[loop.index0]}}. {{option}}\n{% endfor %}Answer:"
doc_to_choice: options
doc_to_target: "{{'abcd'.index(label.strip())}}"
metric_list:
  - {metric: acc, aggregation: mean, higher_is_better: true}
  - {metric: acc_norm, aggregation: mean, higher_is_better: true}
