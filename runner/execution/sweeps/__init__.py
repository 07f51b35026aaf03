"""A study of one run or many: laying it out on disk, and running its arms."""
