// The JSON of the page's routes. `src/render/chart` and `src/render/panels` explain each field.

/** @typedef {{key: string, name: string, colour: string}} Series */
/** @typedef {{event: number, x: number, bytes: number}} Marker */
/** @typedef {{bytes: number, count: number, labels: number[]}} Amount */
/** @typedef {{page: number, pages: number}} Paging */
/** @typedef {{key: string, name: string, function: string | null, file: string | null, is_library: boolean}} Place */
/** @typedef {{total: Amount, rows: {place: Place, amount: Amount}[], left_out: number}} Lines */

/** @typedef {import("../chart/series.js").Piece & {id: number, is_match: boolean}} Block */
/** @typedef {Series & {bytes: number[], matched: number[] | null, blocks: Block[]}} Band */
/** @typedef {{name: string, short_name: string, kind: string, start: number, end: number, from: number, to: number}} Span */

/**
 * @typedef {object} Chart
 * @property {"category" | "line" | "layer" | "allocation"} mode
 * @property {"events" | "time"} axis
 * @property {[number, number]} whole
 * @property {number} from
 * @property {number} to
 * @property {number[]} edges
 * @property {number[]} events
 * @property {number} bottom_bytes
 * @property {number} top_bytes
 * @property {number} fitted_bytes
 * @property {Band[]} bands
 * @property {{key: string, name: string, bytes: number[]}[]} lines
 * @property {Marker} peak
 * @property {Marker} cursor
 * @property {Marker[]} ooms
 * @property {number | null} capacity_bytes
 * @property {Span[]} steps
 * @property {Span[]} phases
 * @property {Span[][]} annotations
 */

/**
 * @typedef {object} State
 * @property {Marker} cursor
 * @property {Marker | null} mark
 * @property {string} title
 * @property {string | null} when
 * @property {number | null} time_us
 * @property {(Series & {bytes: number})[]} rows
 * @property {number} allocated_bytes
 * @property {number} reserved_bytes
 * @property {number} held_bytes
 * @property {string | null} inferred
 * @property {string | null} recording_advice
 * @property {{here: Amount, count_in_trace: number} | null} matches
 * @property {number | null} next_oom
 */

/**
 * @typedef {object} Allocation
 * @property {number} id
 * @property {number} bytes
 * @property {number} label
 * @property {string} reason
 * @property {boolean} is_inferred
 * @property {Place} line
 * @property {number | null} alloc_event
 * @property {number | null} free_event
 * @property {string | null} address
 * @property {string} stream
 */

/**
 * @typedef {object} Frame
 * @property {string} location
 * @property {string} function
 * @property {string} file
 * @property {boolean} is_python
 * @property {boolean} is_telling
 * @property {string | null} fx_source
 */

/**
 * @typedef {object} BlockDetail
 * @property {"block"} kind
 * @property {number} block_bytes
 * @property {[number, number]} extent
 * @property {string | null} allocated_in
 * @property {string | null} freed_in
 * @property {number | null} lifetime_us
 * @property {number | null} release_event
 * @property {string | null} pool
 * @property {string | null} layer
 * @property {string | null} metadata
 * @property {string | null} compile_context
 * @property {string | null} forward_frames
 * @property {Frame[]} stack
 * @property {Frame[]} free_stack
 */

/** @typedef {{amount: Amount, largest_block: number, forward_frames: string | null, stack: Frame[]}} StackShare */
/** @typedef {{kind: "group", name: string, amount: Amount, stack_count: number, stacks: StackShare[]}} GroupDetail */
/** @typedef {(Allocation & BlockDetail) | GroupDetail | {kind: "nothing"}} Detail */

export {};
