"""The training set: how lab results and input profiles become the rows that members learn from."""
