// Calls the functions that cases.json names, in order, and posts what each returns or throws.

import { digest, load } from "./samebits.js";

const TYPED_ARRAYS = {
  bool: Uint8Array,
  int8: Int8Array, int16: Int16Array, int32: Int32Array, int64: BigInt64Array,
  uint8: Uint8Array, uint16: Uint16Array, uint32: Uint32Array, uint64: BigUint64Array,
  float16: Uint16Array, bfloat16: Uint16Array, float32: Float32Array, float64: Float64Array,
  complex64: Float32Array,
};

async function fetchArray({ dtype, shape, file }) {
  const bytes = await (await fetch(file)).arrayBuffer();
  return { dtype, shape, data: new TYPED_ARRAYS[dtype](bytes) };
}

const indices = (...values) => [
  { dtype: "int32", shape: [values.length], data: Int32Array.from(values) },
];
const outcomeOf = (promise) => promise.catch(({ kind, message }) => ({ kind, message }));
const newDevice = async () => (await navigator.gpu.requestAdapter()).requestDevice();
const elementsOf = async (run) => [...(await run)[0].data];

async function withProgram(folder, work, options) {
  const program = await load(folder, options);
  try {
    return await work(program);
  } finally {
    program.destroy();
  }
}

/** Runs `work` while an object has another value for one property. */
async function withProperty(object, name, value, work) {
  Object.defineProperty(object, name, { value, configurable: true });
  try {
    return await work();
  } finally {
    delete object[name];
  }
}

// The folder "lookup" takes three indices into [10, 20, 30, 40].
const lookUp = (inputs, options) => withProgram("lookup", (each) => each.run(inputs), options);

const CASES = {
  async digestsOfRun(folder, inputs) {
    const arrays = await Promise.all(inputs.map(fetchArray));
    return withProgram(folder, async (program) => (await program.run(arrays)).map(digest));
  },

  digests: async (arrays) => (await Promise.all(arrays.map(fetchArray))).map(digest),

  async digestsOfSlices(stored, lengths) {
    const { dtype, data } = await fetchArray(stored);
    return lengths.map((n) => digest({ dtype, shape: [n], data: data.subarray(1, n + 1) }));
  },

  async page(url) {
    const frame = Object.assign(document.createElement("iframe"), { src: url });
    document.body.append(frame);
    const element = (id) => frame.contentDocument.getElementById(id);
    const settled = async () => {
      while (!element("verdict")?.className) await new Promise((wake) => setTimeout(wake, 20));
      const texts = ["title", "digest", "expected", "verdict"].map((id) => [id, element(id).textContent]);
      const [pixel] = element("picture").width === 0 ? [] :
        [[...element("picture").getContext("2d").getImageData(0, 0, 1, 1).data]];
      return { ...Object.fromEntries(texts), pixel };
    };
    const first = await settled();
    if (!first.pixel) return [first];
    element("verdict").className = "";
    element("frame").value = 5;
    element("frame").dispatchEvent(new Event("input"));
    const second = await settled();
    frame.remove();
    return [first, second];
  },

  bytes: (folder) => withProgram(folder, (program) => program.bytes),

  overlappingRuns: () => withProgram("lookup", (program) => {
    const inputs = indices(0, 0, 0);
    return Promise.all([[0, 1, 2], [0, 4, 0], [3, -1, 0]].map((values) => {
      inputs[0].data.set(values);
      return outcomeOf(elementsOf(program.run(inputs)));
    }));
  }),

  async ownFolder() {
    const program = await (await import("./lookup/samebits.js")).load();
    const elements = await elementsOf(program.run(indices(2, 1, 0)));
    program.destroy();
    return [program.inputs, program.outputs, elements];
  },

  load: (folder) => withProgram(folder, (program) => program.run(indices(0, 1, 2))),
  indexOutOfRange: () => lookUp(indices(0, 4, 1)),
  noList: () => lookUp(indices(0, 1, 2)[0]),
  tooFewInputs: () => lookUp([]),
  bareData: () => lookUp([Int32Array.of(0, 1, 2)]),
  wrongShape: () => lookUp(indices(0, 1)),
  wrongDtype: () => lookUp([{ dtype: "uint32", shape: [3], data: new Uint32Array(3) }]),
  wrongData: () => lookUp([{ dtype: "int32", shape: [3], data: new Float32Array(3) }]),
  shortData: () => lookUp([{ dtype: "int32", shape: [3], data: new Int32Array(2) }]),
  noWebGpu: () => withProperty(navigator, "gpu", undefined, () => load("lookup")),
  noAdapter: () => withProperty(navigator.gpu, "requestAdapter", async () => null, () => load("lookup")),

  async lostBeforeLoad() {
    const device = await newDevice();
    device.destroy();
    return lookUp(indices(0, 1, 2), { device });
  },

  async lostBeforeRun() {
    const device = await newDevice();
    const program = await load("lookup", { device });
    device.destroy();
    return program.run(indices(0, 1, 2));
  },

  async lostDuringRun() {
    const device = await newDevice();
    const run = (await load("lookup", { device })).run(indices(0, 1, 2));
    device.destroy();
    return run;
  },

  async droppedWork() {
    const device = await newDevice();
    return withProperty(device.queue, "submit", () => {}, () => lookUp(indices(0, 1, 2), { device }));
  },

  async destroyed() {
    const program = await load("lookup");
    program.destroy();
    return program.run(indices(0, 1, 2));
  },
};

for (const [, [name, ...parameters]] of await (await fetch("cases.json")).json()) {
  const outcome = await outcomeOf(CASES[name](...parameters));
  await fetch("outcome", { method: "POST", body: JSON.stringify(outcome) });
}
