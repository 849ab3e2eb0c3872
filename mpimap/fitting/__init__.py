"""From rows to a model: the pipeline and the choices that it makes."""
