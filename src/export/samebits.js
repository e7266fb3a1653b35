// Runs a folder of the format "samebits-webgpu", which samebits.export writes.
//
//   import { load, digest } from "./model/samebits.js";
//   const program = await load("./model/");
//   const [y] = await program.run([{ dtype: "float32", shape: [2], data: Float32Array.of(1, 2) }]);
//   console.log(y.dtype, y.shape, y.data, digest(y));

const FORMAT = "samebits-webgpu";
const VERSION = 1;
const UNIFORM_ALIGNMENT = 256;
const STEPS_IN_BATCH = 64;
const DOWNLOADS_AT_ONCE = 4;

/** The one error that this module throws. Its message ends in a line that starts "Fix:". */
export class SamebitsError extends Error {
  /** `kind` is "input", "index", "file", "memory" or "device". */
  constructor(kind, cause, fix) {
    super(`${cause}\nFix: ${fix}`);
    this.name = "SamebitsError";
    this.kind = kind;
  }
}

// Arrays

/** The half types travel as their bits, and a complex number as its two parts. */
const TYPED_ARRAYS = new Map(Object.entries({
  bool: Uint8Array,
  int8: Int8Array, int16: Int16Array, int32: Int32Array, int64: BigInt64Array,
  uint8: Uint8Array, uint16: Uint16Array, uint32: Uint32Array, uint64: BigUint64Array,
  float16: Uint16Array, bfloat16: Uint16Array, float32: Float32Array, float64: Float64Array,
  complex64: Float32Array, complex128: Float64Array,
}));

const sizeOf = (shape) => shape.reduce((size, extent) => size * extent, 1);
const lengthOf = ({ dtype, shape }) => sizeOf(shape) * (dtype.startsWith("complex") ? 2 : 1);
const byteCount = (type) => lengthOf(type) * TYPED_ARRAYS.get(type.dtype).BYTES_PER_ELEMENT;
const roundUp = (count, unit) => Math.ceil(count / unit) * unit;
/** As Python prints it: "float32 (2, 3)", "bool (5,)". */
const typeText = ({ dtype, shape }) =>
  `${dtype} (${shape.join(", ")}${shape.length === 1 ? "," : ""})`;

/** The elements of `{dtype, shape, data}`, once the three are seen to agree. */
function bytesOf(array, name) {
  const { dtype, shape, data } = array ?? {};
  const type = TYPED_ARRAYS.get(dtype);
  const isExtent = (extent) => Number.isSafeInteger(extent) && extent >= 0;
  if (!type || !Array.isArray(shape) || !shape.every(isExtent)) {
    throw new SamebitsError("input", `${name} lacks a known dtype or a shape.`,
      'pass an object such as { dtype: "float32", shape: [2, 3], data: new Float32Array(6) }.');
  }
  // Unlike instanceof, the tag holds for arrays from other frames.
  const found = ArrayBuffer.isView(data) ? data[Symbol.toStringTag] : "no typed array";
  if (found !== type.name && !(dtype === "float16" && found === "Float16Array")) {
    throw new SamebitsError("input", `${name} has dtype ${dtype}, but its data is ${found}.`,
      `give its data as ${type.name}.`);
  }
  if (data.length !== lengthOf(array)) {
    throw new SamebitsError("input",
      `${name} is ${typeText(array)}, but its data has ${data.length} elements.`,
      `give it ${lengthOf(array)} elements, in row-major order.`);
  }
  if (data.length === 0) return new Uint8Array(0);
  const bytes = new Uint8Array(data.buffer, data.byteOffset, data.byteLength);
  return dtype === "bool" ? bytes.map((byte) => (byte === 0 ? 0 : 1)) : bytes;
}

/** 32 hexadecimal digits of the dtype, the shape and the bits: the same as samebits.digest. */
export function digest(array) {
  return digestOf(array, bytesOf(array, "digest: the array"));
}

function digestOf(type, bytes) {
  const header = new TextEncoder().encode(`${typeText(type)}\n`);
  const whole = new Uint8Array(header.length + bytes.length);
  whole.set(header);
  whole.set(bytes, header.length);
  const halves = xxh3(new DataView(whole.buffer));
  return halves.map((half) => half.toString(16).padStart(16, "0")).join("");
}

// XXH3-128 with the default seed and secret, after the xxHash specification. With its header, an
// array has at least 9 bytes, so the cases for fewer are left out.

const PRIME32 = [, 0x9e3779b1n, 0x85ebca77n, 0xc2b2ae3dn];
const PRIME64 = [, 0x9e3779b185ebca87n, 0xc2b2ae3d27d4eb4fn, 0x165667b19e3779f9n,
  0x85ebca77c2b2ae63n, 0x27d4eb2f165667c5n];
const SECRET = new DataView(Uint8Array.from((
  "b8fe6c3923a44bbe7c01812cf721ad1cded46de9839097db7240a4a4b7b3671f" +
  "cb79e64eccc0e578825ad07dccff7221b8084674f743248ee03590e6813a264c" +
  "3c2852bb91c300cb88d0658b1b532ea371644897a20df94e3819ef46a9deacd8" +
  "a8fa763fe39c343ff9dcbbc7c70b4f1d8a51e04bcdb45931c89f7ec9d9787364" +
  "eac5ac8334d3ebc3c581a0fffa1363eb170ddd51b7f0da49d316552629d4689e" +
  "2b16be587d47a1fc8ff8b8d17ad031ce45cb3a8f95160428afd7fbcabb4b407e"
).match(/../g), (pair) => parseInt(pair, 16)).buffer);

const wrap = (x) => BigInt.asUintN(64, x);
const word = (view, at) => view.getBigUint64(at, true);
const foldedProduct = (a, b) => wrap(a * b) ^ ((a * b) >> 64n);

function avalanche(x) {
  const mixed = wrap((wrap(x) ^ (wrap(x) >> 37n)) * 0x165667919e3779f9n);
  return mixed ^ (mixed >> 32n);
}

/** The high half and the low half. */
function xxh3(input) {
  if (input.byteLength <= 16) return hashShort(input);
  return input.byteLength <= 240 ? hashMedium(input) : hashLong(input);
}

function hashShort(input) {
  const last = word(input, input.byteLength - 8);
  const product = (word(SECRET, 32) ^ word(SECRET, 40) ^ word(input, 0) ^ last) * PRIME64[1];
  const other = word(SECRET, 48) ^ word(SECRET, 56) ^ last;
  const high = wrap((product >> 64n) + other + (other & 0xffffffffn) * (PRIME32[2] - 1n));
  const swapped = new DataView(BigUint64Array.of(high).buffer).getBigUint64(0, false);
  const low = wrap(product + (BigInt(input.byteLength - 1) << 54n)) ^ swapped;
  const whole = ((high << 64n) | low) * PRIME64[2];
  return [avalanche(whole >> 64n), avalanche(whole)];
}

function hashMedium(input) {
  const length = input.byteLength;
  let sums = [BigInt(length) * PRIME64[1], 0n];
  const mix = (own, other, key, sum) =>
    (sum + foldedProduct(word(input, own) ^ word(SECRET, key),
      word(input, own + 8) ^ word(SECRET, key + 8))) ^ (word(input, other) + word(input, other + 8));
  const mixTwo = (first, second, key) => {
    sums = [mix(first, second, key, sums[0]), mix(second, first, key + 16, sums[1])];
  };
  if (length <= 128) {
    for (let i = (length - 1) >> 5; i >= 0; i--) mixTwo(16 * i, length - 16 * i - 16, 32 * i);
  } else {
    for (let i = 0; i < 4; i++) mixTwo(32 * i, 32 * i + 16, 32 * i);
    sums = sums.map(avalanche);
    for (let i = 4; i < length >> 5; i++) mixTwo(32 * i, 32 * i + 16, 32 * (i - 4) + 3);
    mixTwo(length - 16, length - 32, 103);
  }
  const high = sums[0] * PRIME64[1] + sums[1] * PRIME64[4] + BigInt(length) * PRIME64[2];
  return [wrap(-avalanche(high)), avalanche(sums[0] + sums[1])];
}

function hashLong(input) {
  const length = input.byteLength;
  const sums = BigUint64Array.of(PRIME32[3], PRIME64[1], PRIME64[2], PRIME64[3], PRIME64[4],
    PRIME32[2], PRIME64[5], PRIME32[1]);
  // Compilers keep these wrapping expressions in machine words.
  const addStripe = (at, key) => {
    for (let i = 0; i < 8; i++) {
      const value = input.getBigUint64(at + 8 * i, true);
      const keyed = BigInt.asUintN(64, value ^ SECRET.getBigUint64(key + 8 * i, true));
      sums[i ^ 1] = BigInt.asUintN(64, sums[i ^ 1] + value);
      sums[i] = BigInt.asUintN(64, sums[i] + (keyed & 0xffffffffn) * (keyed >> 32n));
    }
  };
  for (let stripe = 0; 64 * (stripe + 1) < length; stripe++) {
    addStripe(64 * stripe, 8 * (stripe % 16));
    if (stripe % 16 < 15) continue;
    for (let i = 0; i < 8; i++) {
      sums[i] = (sums[i] ^ (sums[i] >> 47n) ^ word(SECRET, 128 + 8 * i)) * PRIME32[1];
    }
  }
  addStripe(length - 64, 121);
  const merge = (start, key) => {
    const keyed = sums.map((sum, i) => sum ^ word(SECRET, key + 8 * i));
    return avalanche([0, 2, 4, 6].reduce((x, i) => x + foldedProduct(keyed[i], keyed[i + 1]), start));
  };
  return [merge(~(BigInt(length) * PRIME64[2]), 117), merge(BigInt(length) * PRIME64[1], 11)];
}

// Files

function damaged(url, cause) {
  return new SamebitsError("file", `load: ${url} is damaged: ${cause}.`,
    "export the program again, and copy the whole folder without changing its files.");
}

async function download(url, options) {
  try {
    const response = await fetch(url, options);
    if (!response.ok) throw new Error(`the server answered ${response.status}`);
    return new Uint8Array(await response.arrayBuffer());
  } catch (error) {
    throw new SamebitsError("file", `load: could not fetch ${url}: ${error.message}.`,
      "serve the whole exported folder over HTTP, for example with `python3 -m http.server`, " +
      "and give load its address.");
  }
}

async function downloadPlan(url) {
  // The other files' names change with their content, so only this one can be stale.
  const text = new TextDecoder().decode(await download(url, { cache: "no-cache" }));
  let plan;
  try {
    plan = JSON.parse(text);
  } catch {
    throw damaged(url, "it is cut short, or is not JSON");
  }
  if (plan?.format !== FORMAT) throw damaged(url, "it is not the plan of an export");
  if (plan.version !== VERSION) {
    throw new SamebitsError("file",
      `load: ${url} has version ${plan.version}, and this module reads version ${VERSION}.`,
      "import the samebits.js that is in the same folder as the plan.");
  }
  return plan;
}

/** A file's name is the digest of its content, as an array of that type. */
async function downloadPart(planUrl, file, type) {
  if (!/^[0-9a-f]{32}\.(wgsl|bin)$/.test(file)) throw damaged(planUrl, "a file's name is wrong");
  const url = new URL(file, planUrl);
  const bytes = await download(url);
  if (bytes.length !== byteCount(type)) {
    throw damaged(url, `it has ${bytes.length} bytes, not ${byteCount(type)}`);
  }
  if (!file.startsWith(digestOf(type, bytes))) throw damaged(url, "its digest is not its name");
  return bytes;
}

/** Calls `work` on each item, a few at a time. After a failure it starts no more. */
async function forEachAtOnce(items, work) {
  const waiting = [...items];
  const failures = [];
  const drain = async () => {
    while (waiting.length > 0 && failures.length === 0) {
      await work(waiting.shift()).catch((error) => failures.push(error));
    }
  };
  await Promise.all(Array.from({ length: DOWNLOADS_AT_ONCE }, drain));
  if (failures.length > 0) throw failures[0];
}

// The device

async function openDevice() {
  const gpu = globalThis.navigator?.gpu;
  const adapter = await gpu?.requestAdapter({ powerPreference: "high-performance" });
  if (!adapter) {
    throw new SamebitsError("device",
      gpu ? "load: WebGPU has no adapter in this browser." : "load: this page has no WebGPU.",
      "open the page from https or localhost, in a browser with WebGPU and the GPU turned on.");
  }
  try {
    return await adapter.requestDevice();
  } catch (error) {
    throw new SamebitsError("device", `load: the adapter gave no device: ${error.message}`,
      "close other pages that use the GPU, or restart the browser.");
  }
}

function refused(action, detail) {
  return new SamebitsError("device", `WebGPU refused to ${action}: ${detail.trim()}`,
    "export the program again. If that does not help, report this as a bug in samebits.");
}

function lostDevice(detail) {
  return new SamebitsError("device", `the WebGPU device is lost: ${detail}`,
    "load the program again. If the system stops long GPU work, export smaller pieces.");
}

/** Calls `work`, which must not wait, at once. Rejects if WebGPU reports an error for it. */
async function guarded(device, action, work) {
  const filters = ["validation", "internal", "out-of-memory"];
  for (const filter of filters) device.pushErrorScope(filter);
  let result, reports;
  try {
    result = work();
  } finally {
    reports = Promise.all(filters.map(() => device.popErrorScope().catch((error) => error)));
  }
  const [memory, internal, invalid] = await reports;
  if (memory instanceof GPUOutOfMemoryError) {
    throw new SamebitsError("memory", `the GPU has no room to ${action}: ${memory.message}`,
      "destroy programs that are no longer needed, or export a smaller one.");
  }
  if (memory) throw lostDevice(memory.message);
  if (internal ?? invalid) throw refused(action, (internal ?? invalid).message);
  return result;
}

/** Copies go by whole words. */
function upload(device, buffer, bytes) {
  const whole = bytes.length - (bytes.length % 4);
  device.queue.writeBuffer(buffer, 0, bytes, 0, whole);
  if (whole === bytes.length) return;
  const last = new Uint8Array(4);
  last.set(bytes.subarray(whole));
  device.queue.writeBuffer(buffer, whole, last);
}

/** Gives each of the plan's buffers a slot, `{size}`. A dead buffer's slot serves a later one. */
function assignSlots(plan) {
  const slots = new Map();
  const idle = []; // By size.
  const take = (buffer) => {
    const size = plan.buffers[buffer];
    // The smallest that fits, or else the largest, which grows.
    const slot = idle.splice(idle.findIndex((each) => each.size >= size), 1)[0] ?? { size };
    slot.size = Math.max(slot.size, size);
    slots.set(buffer, slot);
  };
  const weights = new Set(plan.weights.map((weight) => weight.buffer));
  const inputs = plan.inputs.map((input) => input.buffer).filter((buffer) => buffer !== null);
  [plan.fault_buffer, ...weights, ...inputs].forEach(take);
  for (const { creates, frees } of plan.steps) {
    creates.forEach(take);
    idle.push(...frees.filter((buffer) => !weights.has(buffer)).map((buffer) => slots.get(buffer)));
    idle.sort((a, b) => a.size - b.size);
  }
  return slots;
}

/** A loaded export. It holds its buffers on the GPU until `destroy`. */
class Program {
  #device;
  #ownsDevice;
  #plan;
  #owned = [];
  #buffers = new Map();
  #commands = new Map(); // By the plan's dispatches.
  #runs = 0;
  #failure = null;

  constructor(device, ownsDevice, plan) {
    this.#device = device;
    this.#ownsDevice = ownsDevice;
    this.#plan = plan;
    device.lost.then((info) => (this.#failure ??= lostDevice(info.message || info.reason)));
  }

  static async load(planUrl, sharedDevice) {
    const plan = await downloadPlan(planUrl);
    const program = new Program(sharedDevice ?? (await openDevice()), !sharedDevice, plan);
    try {
      await program.#prepare(planUrl);
      return program;
    } catch (error) {
      const failure = program.#failure ?? error;
      program.destroy();
      if (failure instanceof SamebitsError) throw failure;
      throw damaged(planUrl, `its fields do not fit together (${error.message})`);
    }
  }

  /** The `{dtype, shape}` of each input. */
  get inputs() {
    return this.#plan.inputs.map(({ dtype, shape }) => ({ dtype, shape: [...shape] }));
  }

  /** The `{dtype, shape}` of each output. */
  get outputs() {
    return this.#plan.outputs.map(({ dtype, shape }) => ({ dtype, shape: [...shape] }));
  }

  /** What the program holds on the GPU between runs. */
  get bytes() {
    return this.#owned.reduce((sum, buffer) => sum + buffer.size, 0);
  }

  /**
   * From a list of `{dtype, shape, data}` to another. The inputs are copied before the call
   * returns, and runs that overlap take turns.
   */
  async run(inputs = []) {
    if (this.#failure) throw this.#failure;
    const elements = this.#checkInputs(inputs);
    const ticket = (this.#runs = (this.#runs % 0xffffffff) + 1);
    const copies = [];
    try {
      await guarded(this.#device, "run the program", () => this.#submit(elements, ticket, copies));
      const [status, ...results] = await Promise.all(copies.map(read));
      const [fault, echo] = new Uint32Array(status);
      // A lost device may answer with zeros in place of an error.
      if (echo !== ticket) throw lostDevice("it did not finish the run.");
      if (fault !== 0) {
        throw new SamebitsError("index", "run: an index was out of range in a gather.",
          "keep each index within its axis, for example by clipping it.");
      }
      return this.outputs.map((type, i) => (
        { ...type, data: new (TYPED_ARRAYS.get(type.dtype))(results[i], 0, lengthOf(type)) }));
    } catch (error) {
      if (this.#failure) throw this.#failure;
      if (error instanceof SamebitsError) throw error;
      if (!(error instanceof RangeError)) throw lostDevice(error.message);
      throw new SamebitsError("memory", `run: there is no room for the results: ${error.message}`,
        "drop earlier results, or export a program with smaller ones.");
    } finally {
      for (const copy of copies) copy.destroy();
    }
  }

  /** Frees the program's memory, and its device unless that was given to `load`. */
  destroy() {
    this.#failure ??= new SamebitsError("device", "run: the program has been destroyed.",
      "load it again.");
    for (const buffer of this.#owned.splice(0)) buffer.destroy();
    if (this.#ownsDevice) this.#device.destroy();
  }

  async #prepare(planUrl) {
    const [device, plan] = [this.#device, this.#plan];
    await guarded(device, "allocate the program's arrays", () => this.#allocate());
    for (const port of [...plan.inputs, ...plan.outputs, ...plan.weights]) {
      const isUnused = port.buffer === null && (plan.inputs.includes(port) || !byteCount(port));
      if (!isUnused && !(byteCount(port) <= this.#buffers.get(port.buffer)?.size)) {
        throw damaged(planUrl, `an array of ${typeText(port)} has no buffer that holds it`);
      }
    }
    const pipelines = new Map();
    await forEachAtOnce(plan.shaders, async (shader) => {
      const type = { dtype: "uint8", shape: [shader.bytes] };
      const code = new TextDecoder().decode(await downloadPart(planUrl, shader.file, type));
      pipelines.set(shader, await this.#compile(shader, code));
    });
    await forEachAtOnce(plan.weights, async (weight) => {
      const bytes = await downloadPart(planUrl, weight.file, weight);
      const buffer = this.#buffers.get(weight.buffer);
      await guarded(device, "take the weights", () => upload(device, buffer, bytes));
    });
    await guarded(device, "bind the program's arrays", () => this.#bind(pipelines));
    if (this.#failure) throw this.#failure;
  }

  #createBuffer(size, usage) {
    this.#owned.push(this.#device.createBuffer({ size, usage: usage | GPUBufferUsage.COPY_DST }));
    return this.#owned.at(-1);
  }

  #allocate() {
    for (const [buffer, slot] of assignSlots(this.#plan)) {
      slot.memory ??= this.#createBuffer(slot.size, GPUBufferUsage.STORAGE | GPUBufferUsage.COPY_SRC);
      this.#buffers.set(buffer, slot.memory);
    }
  }

  async #compile({ name, file, written }, code) {
    const device = this.#device;
    const action = `compile the ${name} kernel in ${file}`;
    const types = ["uniform", ...written.map((is) => (is ? "storage" : "read-only-storage"))];
    const entries = types.map((type, binding) => (
      { binding, visibility: GPUShaderStage.COMPUTE, buffer: { type } }));
    const { group, layout, module } = await guarded(device, action, () => {
      const group = device.createBindGroupLayout({ entries });
      const layout = device.createPipelineLayout({ bindGroupLayouts: [group] });
      return { group, layout, module: device.createShaderModule({ code }) };
    });
    try {
      const compute = { module, entryPoint: "main" };
      return { group, pipeline: await device.createComputePipelineAsync({ layout, compute }) };
    } catch (error) {
      throw refused(action, error.message);
    }
  }

  /** Nothing that a dispatch is given changes between runs. */
  #bind(pipelines) {
    const dispatches = this.#plan.steps.flatMap((step) => step.dispatches);
    const room = ({ uniforms }) => roundUp(4 * uniforms.length, UNIFORM_ALIGNMENT);
    const words = new Uint32Array(dispatches.reduce((sum, each) => sum + room(each), 0) / 4);
    const uniform = this.#createBuffer(words.byteLength, GPUBufferUsage.UNIFORM);
    let start = 0;
    for (const dispatch of dispatches) {
      const { group, pipeline } = pipelines.get(this.#plan.shaders[dispatch.shader]);
      const resources = [
        { buffer: uniform, offset: start, size: 4 * dispatch.uniforms.length },
        ...dispatch.windows.map(([id, offset, size]) => (
          { buffer: this.#buffers.get(id), offset, size })),
      ];
      const entries = resources.map((resource, binding) => ({ binding, resource }));
      const bindings = this.#device.createBindGroup({ layout: group, entries });
      const [x, y] = dispatch.grid;
      this.#commands.set(dispatch, { pipeline, bindings, x, y });
      words.set(dispatch.uniforms, start / 4);
      start += room(dispatch);
    }
    this.#device.queue.writeBuffer(uniform, 0, words);
  }

  #checkInputs(inputs) {
    const wanted = this.#plan.inputs;
    if (!Array.isArray(inputs) || inputs.length !== wanted.length) {
      const found = Array.isArray(inputs) ? inputs.length : "no list";
      throw new SamebitsError("input",
        `run: the program takes a list of ${wanted.length} arrays, and got ${found}.`,
        `pass [${wanted.map(typeText).join(", ")}], each as { dtype, shape, data }.`);
    }
    return wanted.map((type, i) => {
      const bytes = bytesOf(inputs[i], `run: input ${i}`);
      if (typeText(inputs[i]) === typeText(type)) return bytes;
      throw new SamebitsError("input",
        `run: input ${i} is ${typeText(inputs[i])}, and the program takes ${typeText(type)}.`,
        "pass that dtype and shape, or export the program again for this one.");
    });
  }

  #encode(steps) {
    const encoder = this.#device.createCommandEncoder();
    let pass = null;
    const copy = ([id, pack, offset], isInward) => {
      const ends = [[this.#buffers.get(id), 0], [this.#buffers.get(pack), offset]];
      pass?.end();
      pass = null;
      encoder.copyBufferToBuffer(...(isInward ? ends : ends.reverse()).flat(), this.#plan.buffers[id]);
    };
    for (const step of steps) {
      step.packs.forEach((each) => copy(each, true));
      for (const { pipeline, bindings, x, y } of step.dispatches.map((each) => this.#commands.get(each))) {
        pass ??= encoder.beginComputePass();
        pass.setPipeline(pipeline);
        pass.setBindGroup(0, bindings);
        pass.dispatchWorkgroups(x, y);
      }
      step.unpacks.forEach((each) => copy(each, false));
    }
    pass?.end();
    return encoder.finish();
  }

  /** Queues a whole run. `copies` gets the fault word with the ticket, and then each output. */
  #submit(elements, ticket, copies) {
    const [device, plan] = [this.#device, this.#plan];
    device.queue.writeBuffer(this.#buffers.get(plan.fault_buffer), 0, Uint32Array.of(0, ticket));
    plan.inputs.forEach(({ buffer }, i) => {
      if (buffer !== null) upload(device, this.#buffers.get(buffer), elements[i]);
    });
    for (let first = 0; first < plan.steps.length; first += STEPS_IN_BATCH) {
      device.queue.submit([this.#encode(plan.steps.slice(first, first + STEPS_IN_BATCH))]);
    }
    const encoder = device.createCommandEncoder();
    const status = { dtype: "uint32", shape: [2], buffer: plan.fault_buffer };
    for (const array of [status, ...plan.outputs]) {
      const size = roundUp(byteCount(array), 4);
      const usage = GPUBufferUsage.MAP_READ | GPUBufferUsage.COPY_DST;
      const copy = device.createBuffer({ size, usage });
      copies.push(copy);
      if (size > 0) encoder.copyBufferToBuffer(this.#buffers.get(array.buffer), 0, copy, 0, size);
    }
    device.queue.submit([encoder.finish()]);
  }
}

async function read(buffer) {
  await buffer.mapAsync(GPUMapMode.READ);
  return buffer.getMappedRange().slice(0);
}

/**
 * Fetches, verifies and compiles the export in the folder at `url`, by default this module's own.
 * The program opens a device with WebGPU's default limits, unless it is given one.
 */
export async function load(url = new URL(".", import.meta.url), { device } = {}) {
  let planUrl;
  try {
    planUrl = new URL(url, globalThis.document?.baseURI ?? globalThis.location?.href);
    planUrl.pathname = planUrl.pathname.replace(/\/?$/, "/plan.json");
  } catch {
    throw new SamebitsError("input", `load: ${String(url)} is not an address.`,
      'give the address of the exported folder, such as "./model/".');
  }
  if (device !== undefined && !device?.queue) {
    throw new SamebitsError("input", "load: `device` is not a GPUDevice.",
      "pass what requestDevice resolves to, or leave it out.");
  }
  return Program.load(planUrl, device);
}
