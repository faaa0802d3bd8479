"""Tables, prose and the HTML report."""
