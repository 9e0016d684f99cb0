// Takes OTLP as JSON on loopback, and hands it to the backends' doubles.

import { once } from "node:events";
import { createServer } from "node:http";
import { buffer } from "node:stream/consumers";
import { gunzipSync } from "node:zlib";

export class Receiver {
  #server;
  #fault;

  /** `take` gets a request's path and body, and gives the answer's status. */
  constructor(take) {
    this.#server = createServer(async (request, response) => {
      const body = await buffer(request);
      try {
        response.statusCode = take(request.url, JSON.parse(gunzipSync(body)));
      } catch (fault) {
        // hooktel does not retry after a 400, so the test goes on to its `check`.
        this.#fault ??= fault;
        response.statusCode = 400;
      }
      response.end();
    });
  }

  /** Gives the address. */
  async start() {
    await once(this.#server.listen(0, "127.0.0.1"), "listening");
    return `http://127.0.0.1:${this.#server.address().port}`;
  }

  /** Throws the first thing that a double refused. */
  check() {
    if (this.#fault) throw this.#fault;
  }

  close() {
    this.#server.close();
  }
}
