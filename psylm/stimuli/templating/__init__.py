"""The template language: a file (`schema`) becomes a plan (`planning`), items (`sampling`) and words (`spelling`)."""
