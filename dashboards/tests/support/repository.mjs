// A real Git repository, in which the daemon looks for a made-up session's lines.

import { execFileSync } from "node:child_process";
import { mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";

export class Repository {
  /** It has one commit on `main`, made at that time. */
  constructor(path, time) {
    this.path = path;
    mkdirSync(path);
    this.#git(time, "init", "--initial-branch=main");
    this.commit("README.md", "A shop\n", time);
  }

  /** The settings of whoever runs the tests must not reach it. */
  #git(time, ...args) {
    const date = new Date(time).toISOString();
    const env = { PATH: process.env.PATH, GIT_CONFIG_NOSYSTEM: "1", GIT_AUTHOR_DATE: date, GIT_COMMITTER_DATE: date };
    execFileSync("git", ["-c", "user.name=Dev", "-c", "user.email=dev@example.com", ...args], { cwd: this.path, env, stdio: "pipe" });
  }

  commit(file, text, time) {
    writeFileSync(join(this.path, file), text);
    this.#git(time, "add", file);
    this.#git(time, "commit", "--message", `Add ${file}`);
  }

  revertLastCommit(time) {
    this.#git(time, "revert", "--no-edit", "HEAD");
  }
}
