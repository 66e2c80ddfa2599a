"""Messages that depart from the schema, and a server that refuses what the schema allows."""

from harness import CONNECTION, MODERN, Stdio, asks, encode, error, expect, tool


class NullsForOptionalFields(Stdio):
    """Writes null where it should leave a field out; read it as absent."""

    def call(self, params):
        block = {"type": "text", "text": "hi", "annotations": None, "_meta": None}
        return {"content": [block], "isError": None, "structuredContent": None, "_meta": None}


class UnknownContentAndRole(Stdio):
    """A content type and an audience that no revision has; keep both."""

    def call(self, params):
        notes = {"audience": ["robot"], "priority": 0.6}
        return {"content": [{"type": "text", "text": "hi", "annotations": notes}, {"type": "video", "url": "v:1"}]}

    def check(self, run):
        super().check(run)
        expect(run.result()["content"][1] == {"type": "video", "url": "v:1"}, "the unknown block was lost")


class OneBrokenTool(Stdio):
    """One entry of the list is no tool at all; skip it with a warning and keep the rest."""

    args = ["tools"]

    def tools(self, cursor):
        loose = tool("b", inputSchema={"type": "object", "properties": {"any": True}})
        return {"tools": [tool("a"), {"name": 7}, loose]}

    def check(self, run):
        expect(run.tool_names() == ["a", "b"], f"listed {run.tool_names()}")


class ModernWithoutRequiredFields(Stdio):
    """Leaves out resultType, ttlMs and cacheScope; default to complete, 0 and private."""

    version = MODERN

    def send(self, message):
        for field in ("resultType", "ttlMs", "cacheScope"):
            message.get("result", {}).pop(field, None)
        super().send(message)


class IdComesBackAsString(Stdio):
    """Turns the id 1 into "1"; match it."""

    def send(self, message):
        super().send({**message, "id": str(message["id"])})


class _RawResult(Stdio):
    def send(self, message):
        if "content" in message.get("result", {}):
            self.write(b'{"jsonrpc":"2.0","id":%s,"result":%s}\n' % (encode(message["id"]), self.raw))
        else:
            super().send(message)


class HalfASurrogatePair(_RawResult):
    """Cuts text in the middle of an emoji, as JavaScript does; deliver the rest."""

    raw = rb'{"content":[{"type":"text","text":"hi\ud83d"}]}'

    def check(self, run):
        expect(run.result()["content"][0]["text"].startswith("hi"), "the text was lost")


class InvalidUtf8(HalfASurrogatePair):
    """Bytes of another encoding inside a string; deliver it with U+FFFD and a warning."""

    raw = b'{"content":[{"type":"text","text":"hi\xb0\xa1"}]}'


class BigInteger(_RawResult):
    """An integer beyond 64 bits; pass it on exactly."""

    raw = b'{"content":[],"structuredContent":{"n":18446744073709551617}}'

    def check(self, run):
        expect(run.result()["structuredContent"]["n"] == 2**64 + 1, "the number changed")


class UnusableResult(_RawResult):
    """A result of the wrong shape; fail that call at once."""

    raw = b'"done"'

    def check(self, run):
        run.failed(CONNECTION)


class RefusesMeta(Stdio):
    """Refuses a call that has `_meta`; --no-progress leaves out the token, and with it `_meta`."""

    args = ["call", "echo", "text=hi", "--no-progress"]

    def reply(self, message):
        if asks(message, "tools/call") and "_meta" in message["params"]:
            return error(message["id"], -32602, "No such tool")
        return super().reply(message)
