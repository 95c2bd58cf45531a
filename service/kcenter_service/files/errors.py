"""The one error that reading a file raises."""

import re

_FLAG = re.compile(r"--(coords|group|ignore|id|lon|lat|timestamp|expires-at|ttl-column|payload)\b")


class FileError(ValueError):
    """The file cannot be read without guessing. Show the message: it says where and what to do."""

    def for_query(self) -> str:
        """The message, naming a URL's query parameters where it names flags."""
        message = _FLAG.sub(lambda flag: f"?{flag[1].replace('-', '_')}=", str(self))
        return message.replace("--times ", "?times=")
