/** Zenoh 1.x, protocol version 9. A header byte has its id in the low five bits, and three flags. */
export const PROTOCOL_VERSION = 9;
export const ID_MASK = 0x1f;

export const Transport = {
  oam: 0x00,
  init: 0x01,
  open: 0x02,
  close: 0x03,
  keepAlive: 0x04,
  frame: 0x05,
  fragment: 0x06,
} as const;

export const Network = {
  interest: 0x19,
  responseFinal: 0x1a,
  response: 0x1b,
  request: 0x1c,
  push: 0x1d,
  declare: 0x1e,
  oam: 0x1f,
} as const;

export const Body = { put: 0x01, delete: 0x02, query: 0x03, reply: 0x04, error: 0x05 } as const;

/** Adding 1 gives the id that takes the declaration back. */
export const Declaration = {
  keyId: 0x00,
  subscriber: 0x02,
  queryable: 0x04,
  token: 0x06,
  final: 0x1a,
} as const;

/** What the bits 0x20 and 0x40 mean depends on the message. */
export const Flag = {
  extensions: 0x80,
  /** In a message with a key: text follows the key id, and that id is the sender's. */
  named: 0x20,
  senderMapped: 0x40,
  /** Init, Open and Close. */
  acknowledges: 0x20,
  sizes: 0x40,
  leaseInSeconds: 0x40,
  wholeSession: 0x20,
  /** Frame and Fragment. */
  reliable: 0x20,
  more: 0x40,
  /** Put, Delete and Error. */
  timestamp: 0x20,
  encoding: 0x40,
  /** Query and Reply. */
  consolidation: 0x20,
  parameters: 0x40,
  /** Declare. */
  interestId: 0x20,
  /** Interest. */
  currentAndFuture: 0x60,
} as const;

export const InterestOption = { keyIds: 0x01, tokens: 0x08, key: 0x10 } as const;

/** An extension's header: its id, the kind of its body, and whether it may be ignored. */
export const Extension = {
  mandatory: 0x10,
  kindMask: 0x60,
  number: 0x20,
  blob: 0x40,
  offerQos: 0x01,
  auth: 0x43,
  /** These three lie inside `auth`: our offer, the router's nonce and our answer. */
  offerLogin: 0x02,
  loginNonce: 0x22,
  login: 0x42,
  patchLevel: 0x27,
  priority: 0x31,
  firstFragment: 0x02,
  dropFragments: 0x03,
  qos: 0x21,
  nodeId: 0x33,
  target: 0x34,
  timeout: 0x26,
  queryableInfo: 0x21,
  putAttachment: 0x43,
  queryBody: 0x43,
  queryAttachment: 0x45,
  undeclaredKey: 0x5f,
} as const;

export const DEFAULT_PRIORITY = 5;

/** Sequence numbers of frames wrap here. */
export const FRAME_NUMBERS: number = 2 ** 28;
