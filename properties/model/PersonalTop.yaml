# The user's most frequent items, and then the most popular ones. It has no settings.
packed: False
