"""Fine-tuning on labelled sets, with a model that writes its answer or with a head."""

KINDS = [
    "probe",
    "linear_probe",
]
