"""Why an extract looks wrong beside the version of the dataset that it would follow."""
