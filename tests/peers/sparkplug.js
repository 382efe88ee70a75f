// An independent Sparkplug B codec. Each input line is {"encode": payload} or {"decode": hex}; one line answers it.
const codec = require("sparkplug-payload").get("spBv1.0");

const longsAsNumbers = (_key, value) => (value && value.toNumber ? value.toNumber() : value);

require("readline")
  .createInterface({ input: process.stdin })
  .on("line", (line) => {
    const request = JSON.parse(line);
    const answer = request.encode
      ? Buffer.from(codec.encodePayload(request.encode)).toString("hex")
      : codec.decodePayload(Buffer.from(request.decode, "hex"));
    console.log(JSON.stringify(answer, longsAsNumbers));
  });
