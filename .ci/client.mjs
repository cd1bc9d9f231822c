// Calls the server with the official TypeScript SDK. Its argument is one entry of an editor's configuration.
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js";

const client = new Client({ name: "ci", version: "1" });
await client.connect(new StdioClientTransport(JSON.parse(process.argv[2])));
const seen = {
  server: client.getServerVersion().name,
  tools: (await client.listTools()).tools.length,
  overlay: await client.callTool({ name: "view_overlay", arguments: { image_path: "scan_0451.tif" } }),
  missing: await client.callTool({ name: "inspect_xray", arguments: { image_path: "scan_451.tif" } }),
  resources: (await client.listResources()).resources.length,
  prompts: (await client.listPrompts()).prompts.length,
};
await client.close();
console.log(JSON.stringify(seen));
