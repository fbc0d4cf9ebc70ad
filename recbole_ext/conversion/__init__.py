"""From a user's export or a publisher's files to RecBole's atomic files. The entry point is `api.convert`."""
