// A stand-in PLC on node-opcua. Its settings are the first argument, as JSON; each line of input is one command.
const path = require("node:path");
const readline = require("node:readline");
const opcua = require("node-opcua");

const { DataType, StatusCodes, Variant, VariantArrayType } = opcua;
const settings = JSON.parse(process.argv[2]);
const variables = new Map();
const writes = [];
const flood = { made: 0, timer: undefined };

const certificates = (name, trusting) =>
  new opcua.OPCUACertificateManager({
    rootFolder: path.join(settings.folder, name),
    automaticallyAcceptUnknownCertificate: trusting,
  });

const server = new opcua.OPCUAServer({
  port: settings.port,
  host: "127.0.0.1",
  hostname: "127.0.0.1",
  serverCertificateManager: certificates("server", false),
  userCertificateManager: certificates("user", false),
  allowAnonymous: !settings.password,
  userManager: { isValidUser: (name, password) => name === "engineer" && password === settings.password },
  securityModes: settings.password ? [opcua.MessageSecurityMode.SignAndEncrypt] : undefined,
  maxConnectionsPerEndpoint: 100,
  serverCapabilities: {
    maxSessions: 100,
    minSupportedSampleRate: 0,
    operationLimits: { maxMonitoredItemsPerCall: 10, maxNodesPerRead: 10, maxNodesPerWrite: 10 },
    ...settings.limits,
  },
});

const variant = (type, value) =>
  new Variant({
    dataType: DataType[type],
    arrayType: Array.isArray(value) ? VariantArrayType.Array : VariantArrayType.Scalar,
    value: type === "DateTime" ? new Date(value) : value,
  });

// How real servers differ in what they do with a write. Each returns a status code to refuse it.
const quirks = {
  "values-only": (data) => (data.statusCode.isGood() && !data.sourceTimestamp ? null : StatusCodes.BadWriteNotSupported),
  "drops-status": (data) => void (data.statusCode = StatusCodes.Good),
  refuses: () => StatusCodes.BadUserAccessDenied,
  clamps: (data) => void (data.value.value = Math.min(data.value.value, 10)),
};

const commands = {
  add({ name, type = "Double", value = 0, uri = "urn:plant", writable = true, history = false, quirk, status, time }) {
    const space = server.engine.addressSpace;
    const access = writable ? "CurrentRead | CurrentWrite" : "CurrentRead";
    const node = space.registerNamespace(uri).addVariable({
      organizedBy: space.rootFolder.objects,
      nodeId: `s=${name}`,
      browseName: name,
      dataType: type,
      valueRank: Array.isArray(value) ? 1 : -1,
      accessLevel: access,
      userAccessLevel: access,
      minimumSamplingInterval: 0,
    });
    const entry = { node, type, quirk };
    variables.set(`${uri} ${name}`, entry);
    node.setValueFromSource(variant(type, value), StatusCodes[status ?? "Good"], new Date(time ?? Date.now()));
    if (history) space.installHistoricalDataNode(node);
    const write = node.writeAttribute.bind(node);
    node.writeAttribute = (context, request, done) => {
      const refusal = entry.quirk && quirks[entry.quirk](request.value);
      if (refusal) return done(null, refusal);
      write(context, request, (error, status) => {
        if (status?.isGood()) writes.push([name, request.value.value.value, request.value.statusCode.name]);
        done(error, status);
      });
    };
  },
  set({ name, values, status = "Good", times, uri = "urn:plant" }) {
    const { node, type } = variables.get(`${uri} ${name}`);
    values.forEach((value, i) =>
      node.setValueFromSource(variant(type, value), StatusCodes[status], times ? new Date(times[i]) : new Date()),
    );
  },
  get({ name, uri = "urn:plant" }) {
    const data = variables.get(`${uri} ${name}`).node.readValue();
    return [data.value.value, data.statusCode.name];
  },
  quirk({ name, quirk, uri = "urn:plant" }) {
    variables.get(`${uri} ${name}`).quirk = quirk;
  },
  remove({ name, uri = "urn:plant" }) {
    server.engine.addressSpace.deleteNode(variables.get(`${uri} ${name}`).node);
  },
  // Each of these nodes counts up, `rate` values a second in all. A rate of 0 stops it. Gives the values made so far.
  flood({ values: names, rate }) {
    clearInterval(flood.timer);
    const nodes = names.map((name) => variables.get(`urn:plant ${name}`).node);
    const [began, before] = [Date.now(), flood.made];
    const round = () => {
      const due = Math.min(before + ((Date.now() - began) * rate) / 1000, flood.made + rate / 10);
      for (; flood.made < due; flood.made++)
        nodes[flood.made % nodes.length].setValueFromSource(variant("Double", flood.made + 1));
    };
    if (rate) flood.timer = setInterval(round, 10);
    return flood.made;
  },
  writes: () => writes.splice(0),
  async trust({ file }) {
    await server.serverCertificateManager.trustCertificate(require("node:fs").readFileSync(file));
  },
  async issuer({ file }) {
    await server.serverCertificateManager.addIssuer(require("node:fs").readFileSync(file));
  },
  async revocations({ file }) {
    await server.serverCertificateManager.addRevocationList(require("node:fs").readFileSync(file));
  },
  state({ name }) {
    server.engine.setServerState(opcua.ServerState[name]);
  },
  certificate: () => server.certificateFile,
  // The session lives on, but its subscriptions fall silent.
  silence() {
    for (const session of Object.values(server.engine._sessions))
      for (const subscription of session.publishEngine.subscriptions) subscription._stop_timer();
  },
};

const answer = (result) => console.log(`answer ${JSON.stringify(result ?? null)}`);

(async () => {
  await server.initialize();
  for (const uri of settings.namespaces) server.engine.addressSpace.registerNamespace(uri);
  await server.start();
  answer("ready");
  for await (const line of readline.createInterface({ input: process.stdin })) {
    const { command, ...given } = JSON.parse(line);
    answer(await commands[command](given));
  }
  process.exit(0);
})();
