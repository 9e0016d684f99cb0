"""A model that plays a script over OpenAI's or Google's API, and keeps the truth of what it served."""

import json
import threading
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from .script import PROJECT, SUBTASK, Call


@dataclass
class Request:
    # It is `main`, `subagent`, or `side` for one that offers no tools, such as for a title.
    thread: str
    status: int
    number: int
    body: dict

    # No two counts are equal, so that a figure shows where it came from.
    @property
    def prompt(self):
        return 5000 + 310 * self.number

    @property
    def cached(self):
        return 1000 + 128 * self.number

    @property
    def output(self):
        return 90 + 7 * self.number

    @property
    def reasoning(self):
        """The part of the output that is reasoning."""
        return 10 + self.number


@dataclass
class MadeCall:
    script: Call
    id: str
    thread: str
    result: str | None = None


class ChatCompletions:
    side_answer = "Demo title"

    @staticmethod
    def opening(body):
        return [message for message in body["messages"] if message["role"] == "user"][:1]

    @staticmethod
    def results(body):
        return {m["tool_call_id"]: str(m["content"]) for m in body["messages"] if "tool_call_id" in m}

    @staticmethod
    def error(status):
        return {"error": {"message": "Scripted failure."}}

    @staticmethod
    def reply(request, path, text, calls):
        """Gives the events of a stream, or one whole answer."""
        usage = {
            "prompt_tokens": request.prompt,
            "prompt_tokens_details": {"cached_tokens": request.cached},
            "completion_tokens": request.output,
            "completion_tokens_details": {"reasoning_tokens": request.reasoning},
            "total_tokens": request.prompt + request.output,
        }
        message = {"role": "assistant", "content": text}
        for index, (call_id, name, arguments) in enumerate(calls):
            wire = {"index": index, "id": call_id, "type": "function", "function": {"name": name, "arguments": arguments}}
            message.setdefault("tool_calls", []).append(wire)
        head = {"id": f"chatcmpl-{request.number}", "created": 1, "model": request.body["model"]}
        end = {"index": 0, "finish_reason": "tool_calls" if calls else "stop"}
        if not request.body.get("stream"):
            return head | {"object": "chat.completion", "choices": [end | {"message": message}], "usage": usage}
        chunks = [{"choices": [{"index": 0, "delta": message}]}, {"choices": [end | {"delta": {}}]}]
        chunks.append({"choices": [], "usage": usage})
        return [json.dumps(head | {"object": "chat.completion.chunk"} | chunk) for chunk in chunks] + ["[DONE]"]


class GenerateContent:
    side_answer = json.dumps({"complexity_reasoning": "Scripted.", "complexity_score": 10})

    @staticmethod
    def opening(body):
        return body["contents"][:1]

    @staticmethod
    def results(body):
        parts = [part for content in body["contents"] for part in content["parts"] if "functionResponse" in part]
        responses = [part["functionResponse"] for part in parts]
        return {response["id"].split("__")[-1]: json.dumps(response["response"]) for response in responses}

    @staticmethod
    def error(status):
        name = {429: "RESOURCE_EXHAUSTED", 503: "UNAVAILABLE"}.get(status, "INVALID_ARGUMENT")
        return {"error": {"code": status, "message": "Scripted failure.", "status": name}}

    @staticmethod
    def reply(request, path, text, calls):
        usage = {
            "promptTokenCount": request.prompt,
            "cachedContentTokenCount": request.cached,
            "candidatesTokenCount": request.output - request.reasoning,
            "thoughtsTokenCount": request.reasoning,
            "totalTokenCount": request.prompt + request.output,
        }
        parts = [{"text": text}] if text else []
        for call_id, name, arguments in calls:
            call = {"id": call_id, "name": name, "args": json.loads(arguments)}
            parts.append({"functionCall": call, "thoughtSignature": "c2ln"})
        candidate = {"content": {"role": "model", "parts": parts}, "index": 0, "finishReason": "STOP"}
        model = path.split("/")[-1].split(":")[0]
        answer = {"candidates": [candidate], "usageMetadata": usage, "modelVersion": model}
        return [json.dumps(answer)] if ":stream" in path else answer


class Model(ThreadingHTTPServer):
    def __init__(self, api, project, subagent_steps):
        super().__init__(("127.0.0.1", 0), Handler)
        self.api, self.project, self.url = api, project, f"http://127.0.0.1:{self.server_port}"
        self.steps = {"main": [], "subagent": list(subagent_steps)}
        self.requests, self.calls = [], []
        self.lock = threading.Lock()

    def answer(self, path, body):
        """Takes the next step. Gives a status, and a whole answer or the events of a stream."""
        results = self.api.results(body)
        for call in self.calls:
            call.result = call.result or results.get(call.id)
        if not body.get("tools"):
            thread, step = "side", self.api.side_answer
        else:
            thread = "subagent" if SUBTASK in json.dumps(self.api.opening(body)) else "main"
            step = self.steps[thread].pop(0) if self.steps[thread] else 400
        request = Request(thread, step if isinstance(step, int) else 200, len(self.requests) + 1, body)
        self.requests.append(request)
        if isinstance(step, int):
            return step, self.api.error(step)
        if isinstance(step, str):
            return 200, self.api.reply(request, path, step, [])
        return 200, self.api.reply(request, path, "", [self.make_call(call, thread) for call in step])

    def make_call(self, script, thread):
        call = MadeCall(script, f"call_{len(self.calls) + 1:04}", thread)
        self.calls.append(call)
        arguments = script.arguments if isinstance(script.arguments, str) else json.dumps(script.arguments)
        return call.id, script.name, arguments.replace(PROJECT, str(self.project))


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def send(self, status, text, content_type):
        self.send_response(status)
        self.send_header("Content-Type", content_type)
        self.send_header("Content-Length", str(len(text.encode())))
        self.end_headers()
        self.wfile.write(text.encode())

    def do_GET(self):
        self.send(404, "{}", "application/json")

    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        if self.path.startswith("/npm"):
            return self.do_GET()
        with self.server.lock:
            status, answer = self.server.answer(self.path, json.loads(body))
        if isinstance(answer, list):
            return self.send(status, "".join(f"data: {event}\n\n" for event in answer), "text/event-stream")
        return self.send(status, json.dumps(answer), "application/json")
