"""The steps that commands share: from an input to an `Atrium`, and from a study to a `Cohort`."""
