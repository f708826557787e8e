from support.command import clip, models  # noqa: F401
