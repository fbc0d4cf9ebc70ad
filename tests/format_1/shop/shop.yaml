# Written by recbole-ext convert, and read by training. Converting again with --overwrite replaces it.
category_column: categories
title_column: null
