"""The models that can be asked for by name."""

MODEL_NAMES = ("auto", "last-lab", "gm11", "linear", "lssvm", "grey-lssvm", "grey-lssvm-literal", "afsa-bp", "partition")
