// An official client whose user accepts one request and declines the next. Prints what it saw.
// usage: node mcp_elicit_client.cjs MODULES legacy|auto SCRIPT COMMAND...
const [modules, mode, cmd, command, ...args] = process.argv.slice(2);
const load = require("node:module").createRequire(`${modules}/`);
const { Client } = load("@modelcontextprotocol/client");
const { StdioClientTransport } = load("@modelcontextprotocol/client/stdio");

async function main() {
  const options = { capabilities: { elicitation: { form: {} } }, versionNegotiation: { mode } };
  const client = new Client({ name: "test", version: "1" }, options);
  const asked = [];

  client.setRequestHandler("elicitation/create", async ({ params }) =>
    asked.push(params.message) === 1 ? { action: "accept", content: {} } : { action: "decline" },
  );
  await client.connect(new StdioClientTransport({ command, args, env: process.env }));
  const result = await client.callTool({ name: "exec_command", arguments: { cmd, yield_time_ms: 50000 } });
  const revision = client.getNegotiatedProtocolVersion();
  await client.close();
  console.log(JSON.stringify({ asked, revision, ...result.structuredContent }));
}

main();
