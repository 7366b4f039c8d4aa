"""One module an experiment. Each defines `experiment`; its name is the module's."""
