// Drives `osabox mcp` with an official client, and prints what it saw.
// usage: node mcp_client.cjs MODULES sdk|legacy|auto COMMAND...
const [modules, mode, command, ...args] = process.argv.slice(2);
const load = require("node:module").createRequire(`${modules}/`);
const first = mode === "sdk";
const { Client } = load(first ? "@modelcontextprotocol/sdk/client/index.js" : "@modelcontextprotocol/client");
const { StdioClientTransport } = load(
  first ? "@modelcontextprotocol/sdk/client/stdio.js" : "@modelcontextprotocol/client/stdio",
);

async function main() {
  const client = new Client({ name: "test", version: "1" }, first ? {} : { versionNegotiation: { mode } });
  const seen = { errors: [], progress: [] };
  const call = async (name, input, options) => {
    const request = { name, arguments: input };
    const result = await client.callTool(request, ...(first ? [undefined, options] : [options]));
    return { ...result.structuredContent, failed: result.isError };
  };

  client.onerror = (error) => seen.errors.push(String(error));
  await client.connect(new StdioClientTransport({ command, args, env: process.env }));
  seen.revision = client.getNegotiatedProtocolVersion?.();
  seen.tools = (await client.listTools()).tools.map((tool) => tool.name);
  await call("write_file", { path: "a", content: "héllo" });
  seen.read = await call("read_file", { path: "a" });
  seen.missing = await call("read_file", { path: "none" });
  const { job } = await call("exec_command", { cmd: "read word; echo $word", yield_time_ms: 0 });
  seen.typed = await call("write_stdin", { job, chars: "hi\n", yield_time_ms: 50000 });

  const abort = new AbortController();
  const onprogress = ({ progress }) => (seen.progress.push(progress), abort.abort());
  const options = { signal: abort.signal, onprogress };
  seen.cancelled = await call("exec_command", { cmd: "sleep 600" }, options).then(() => false, () => true);

  seen.changes = await call("list_changes", {});
  seen.undone = await call("undo_changes", {});
  await client.close();
  console.log(JSON.stringify(seen));
}

main();
