"""Odd cursors, and lists and messages that are huge or never end."""

from harness import CONNECTION, MODERN, Stdio, asks, encode, expect, tool


class EmptyStringCursor(Stdio):
    """Uses "" as a cursor, which the specification allows; follow it."""

    version, args = MODERN, ["tools"]

    def tools(self, cursor):
        return {"tools": [tool("b")]} if cursor == "" else {"tools": [tool("a")], "nextCursor": ""}

    def check(self, run):
        expect(run.tool_names() == ["a", "b"], f"listed {run.tool_names()}")


class CursorRepeats(EmptyStringCursor):
    """Ignores the cursor and returns the same page for ever; stop, warn, and list each tool once."""

    def tools(self, cursor):
        return {"tools": [tool("a"), tool("b")], "nextCursor": ""}


class EndlessPages(Stdio):
    """Always has one more page; refuse at the limit rather than cut the list silently."""

    args, within = ["tools"], 10.0
    alone = True

    def tools(self, cursor):
        page = int(cursor or 0)
        return {"tools": [tool(f"t{page}")], "nextCursor": str(page + 1)}

    def check(self, run):
        run.failed(CONNECTION, "page")


class LargeResult(Stdio):
    """A 40 MiB result; deliver it."""

    within = 20.0
    alone = True

    def call(self, params):
        return {"content": [{"type": "text", "text": "x" * (40 << 20)}]}

    def check(self, run):
        expect(len(run.result()["content"][0]["text"]) == 40 << 20, "the text was cut")


class EndlessLine(Stdio):
    """A message that never ends; refuse at the size limit, in bounded memory."""

    within = 15.0
    alone = True

    def call(self, params):
        while True:
            self.write(b"x" * (1 << 20))

    def check(self, run):
        run.failed(CONNECTION)
        expect(run.peak_mib < 400, f"used {run.peak_mib:.0f} MiB")


class _Dense(Stdio):
    """A message far below `message_bytes` with millions of entries; refuse it quickly, by a limit's name."""

    within = 8.0
    alone = True

    def handle(self, message):
        if not asks(message, "tools/call"):
            return super().handle(message)
        self.write(self.frame(encode(message["id"])) + b"\n")

    def check(self, run):
        run.failed(CONNECTION, "limit")
        expect(run.peak_mib < 400, f"it took {run.peak_mib:.0f} MiB")


class BatchOfNothing(_Dense):
    """A batch of ten million empty objects before the response."""

    def frame(self, request):
        return b"[" + b"{}," * 10_000_000 + b'{"jsonrpc":"2.0","id":%s,"result":{"content":[]}}]' % request


class MillionsOfBadBlocks(_Dense):
    """A result with ten million numbers for content."""

    def frame(self, request):
        return b'{"jsonrpc":"2.0","id":%s,"result":{"content":[%s0]}}' % (request, b"0," * 10_000_000)
