"""Operations on the current patient, the open study and the open build. They need no widget."""
