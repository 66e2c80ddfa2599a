"""Calls that run as tasks, or take many rounds."""

import time

from harness import MODERN, Http, Stdio, asks, expect, tool

TASK = {"taskId": "task-42", "createdAt": "2026-01-01T00:00:00Z", "lastUpdatedAt": "2026-01-01T00:00:00Z"}
DONE = {"content": [{"type": "text", "text": "hi"}]}


class TaskMeetsAnOutage(Http):
    """Is redeployed while a task runs; keep polling."""

    version, within, status, outage = MODERN, 20.0, 503, 4

    def result(self, method, params):
        task = {**TASK, "ttlMs": 3_600_000, "pollIntervalMs": 200}
        if method == "tools/call":
            self.back = time.monotonic() + self.outage
            return {**task, "resultType": "task", "status": "working"}
        if method == "tasks/get":
            return {**task, "status": "completed", "result": DONE}
        return super().result(method, params)

    def post(self, http, message):
        if asks(message, "tasks/get") and time.monotonic() < self.back:
            return http.respond(self.status, b"restarting", "text/plain")
        super().post(http, message)


class ToolRunsOnlyAsATask(Stdio):
    """A tool of 2025-11-25 that requires that revision's tasks; run it so."""

    version = "2025-11-25"

    def tools(self, cursor):
        return {"tools": [tool("echo", execution={"taskSupport": "required"})]}

    def result(self, method, params):
        task = {**TASK, "ttl": 60_000, "pollInterval": 50}
        if method == "tools/call":
            return {"task": {**task, "status": "working"}} if "task" in params else None
        if method == "tasks/get":
            return {**task, "status": "completed"}
        if method == "tasks/result":
            return {**DONE, "_meta": {"io.modelcontextprotocol/related-task": {"taskId": TASK["taskId"]}}}
        result = super().result(method, params)
        if method == "initialize":
            result["capabilities"]["tasks"] = {"requests": {"tools": {"call": {}}}}
        return result


class WaitsForAPerson(Stdio):
    """Answers `input_required` with only a state while a person finishes a page; those rounds ask nothing."""

    version, within, until = MODERN, 25.0, None

    def call(self, params):
        self.until = self.until or time.monotonic() + 8
        return super().call(params) if time.monotonic() > self.until else {"resultType": "input_required", "requestState": "w"}

    def check(self, run):
        expect(run.result()["content"][0]["text"] == "hi", "the result was lost")
        expect(len(run.sent("tools/call")) < 60, "it did not back off")
