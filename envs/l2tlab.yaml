# For `snakemake --sdm conda`. Snakemake copies this file, so it cannot refer to constraints.txt;
# a test keeps the two in step. Jobs take l2tlab itself from where Snakemake found it.
channels: [conda-forge]
dependencies:
  - python=3.11
  - pip
  - pip:
      - datasets==5.2.0
      - filelock==4.7.0
      - huggingface-hub==2.8.0
      - jinja2==3.1.6
      - joblib==1.6.0
      - matplotlib==3.11.2
      - mlflow==3.18.2
      - numpy==2.4.6
      - pandas==3.1.2
      - pooch==1.9.0
      - pyahocorasick==2.3.1
      - pyarrow==26.0.1
      - pydantic==2.14.4
      - pyyaml==6.0.5
      - regex==2026.12.23
      - rich==15.0.0
      - safetensors==0.8.0
      - scipy==1.17.1
      - sentencex==1.0.32
      - tokenizers==0.23.3
      - torch==2.13.0
      - tqdm==4.70.2
      - transformers==5.27.1
      - typer==0.29.5
      - xopen[zstd]==2.1.0
