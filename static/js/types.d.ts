// The JSON that the pages read, generated from the Rust types by `src/pinned.rs`. Do not edit it.

export type AllocationId = number;

export type AllocationRow = { id: AllocationId, bytes: number, label: LabelId, reason: string, is_inferred: boolean, line: Place, module: string | null, tensor: string | null, alloc_event: EventId | null, free_event: EventId | null, address: string | null, stream: string, };

export type Allocations = { total: Amount, order: Order, paging: Paging, rows: Array<AllocationRow>, };

export type Allocator = { event: number, usage: Usage, segment_count: number, arenas: Array<ArenaMap>, nearby: Nearby, settings: Array<[string, string]>, };

export type AllocatorAnswer = { settings: Array<UnderSettings>, words: ReplayWords, };

export type Amount = { bytes: number, count: number, labels: Array<number>, };

export type ArenaBand = { name: string, colour: Colour, bytes: Array<number>, stripes: Array<Stripe>, };

export type ArenaMap = { name: string, is_private: boolean, is_small: boolean, usage: Usage, segment_count: number, segments: Array<SegmentMap>, };

export type Axis = "events" | "time";

export type Badge = { text: string, is_good: boolean, };

export type Band = { key: string, name: string, colour: Colour, is_uncertain: boolean, bytes: Array<number>, matched: Array<number> | null, blocks: Array<Piece>, };

export type BlockDetail = { block_bytes: number, extent: [number, number], allocated_in: string | null, freed_in: string | null, lifetime_us: number | null, release_event: number | null, pool: string | null, layer: string | null, model: string | null, op: string | null, is_trained: boolean | null, metadata: string | null, compile_context: string | null, forward_frames: string | null, stack: Array<StackFrame>, free_stack: Array<StackFrame>, id: AllocationId, bytes: number, label: LabelId, reason: string, is_inferred: boolean, line: Place, module: string | null, tensor: string | null, alloc_event: EventId | null, free_event: EventId | null, address: string | null, stream: string, };

export type Breakdown = { cursor: Marker, range: [number, number], title: string, when: string | null, time_us: number | null, only: string | null, rows: Array<BreakdownRow>, allocated_bytes: number, reserved_bytes: number, held_bytes: number, inferred: string | null, recording_advice: string | null, matches: Matches | null, next_oom: number | null, };

export type BreakdownRow = { bytes: number, key: string, name: string, colour: Colour, is_uncertain: boolean, };

export type CallRow = { layer: Place, line: Place, event: number, allocated_bytes: number, kept_bytes: number, };

export type ChangeReport = { key: string, title: string, status: Status, note: string, };

export type Chart = { mode: Mode, axis: Axis, whole: [number, number], from: number, to: number, edges: Array<number>, events: Array<number>, bottom_bytes: number, top_bytes: number, fitted_bytes: number, bands: Array<Band>, lines: Array<LevelLine>, peak: Marker, cursor: Marker, ooms: Array<Marker>, capacity_bytes: number | null, steps: Array<Span>, phases: Array<Span>, annotations: Array<Array<Span>>, };

export type Colour = string;

export type Created = { id: string, kind: Kind, url: string, peak_url: string, job_url: string | null, delete_token: string, snapshot_ids: Array<string>, rejected: Array<Rejected>, };

export type Curves = { edges: Array<number>, bands: Array<PredictedBand>, recorded_bytes: Array<number>, };

export type Detail = { "kind": "block" } & BlockDetail | { "kind": "group", name: string, amount: Amount, stack_count: number, stacks: Array<StackShare>, tensors: Array<TensorShare>, } | { "kind": "nothing" };

export type EventId = number;

export type EventRow = { event: EventId, action: string, size_bytes: number, address: string | null, location: string | null, block: AllocationId | null, label: LabelId | null, device_free_bytes: number | null, };

export type Facts = { id: string, device: number, events: number, peakEvent: number, defaultCursor: number, hasHistory: boolean, hasTimes: boolean, hasSegments: boolean, hasAddresses: boolean, hasStacks: boolean, moduleDepths: number, defaultModuleDepth: number, hasRecordedModules: boolean, opensOnModules: boolean, hasAnnotations: boolean, hasMetadata: boolean, labels: Array<Series>, held: Series, streams: Array<string>, optimizers: Array<[Optimizer, string]>, };

export type FitAnswer = { verdict: VerdictWords | null, plan: Array<RemedyRow>, options: Array<OptionRow>, };

export type FlameGraph = { nodes: Array<FlameNode>, focus_depth: number, };

export type FlameNode = { key: string, depth: number, offset: number, bytes: number, count: number, label: LabelId | null, name: string, function: string | null, is_own: boolean, is_match: boolean, };

export type ForwardOrder = { when: string | null, allocated_bytes: number, kept_bytes: number, paging: Paging, calls: Array<CallRow>, };

export type Gpu = { key: string, name: string, capacity_bytes: number, };

export type Held = { amount: Amount, cells: Array<number>, };

export type Kind = "snapshot" | "run";

export type LabelId = number;

export type LayerRow = { place: Place, sites: Lines, };

export type Layers = { total: Amount, rows: Array<LayerRow>, };

export type LevelLine = { key: string, name: string, bytes: Array<number>, };

export type LineRow = { place: Place, amount: Amount, };

export type Lines = { total: Amount, rows: Array<LineRow>, left_out: number, };

export type Marker = { event: number, x: number, bytes: number, };

export type Matches = { here: Amount, count_in_trace: number, };

export type Mode = "category" | "module" | "line" | "layer" | "annotation" | "metadata" | "allocation";

export type Modules = { columns: Array<string>, total: Held, rows: Array<TreeRow>, };

export type Nearby = { entries: Array<EventRow>, previous_reservation: number | null, next_reservation: number | null, };

export type Note = { title: string, left_out: string | null, text: string, };

export type Optimizer = "sgd" | "momentum" | "rmsprop" | "adamw" | "adamw-8bit";

export type OptionRow = { outcome: string | null, title: string, scenario: Scenario, peak_bytes: number, saved_bytes: number, fits: boolean | null, };

export type Order = "ascending" | "descending";

export type Paging = { page: number, pages: number, page_size: number, rows: number, };

export type PeakAnswer = { curves: Curves, words: PeakWords, device: number, peak_bytes: number, low_bytes: number, high_bytes: number, is_lower_bound: boolean, is_completed: boolean, peak_event: number | null, peak_phase: Phase | null, peak_categories: { [key in string]: number }, recorded_peak_bytes: number, recorded_peak_phase: Phase | null, recorded_peak_categories: { [key in string]: number }, changes: Array<ChangeReport>, assumptions: Array<string>, };

export type PeakWords = { headline: string, difference: Badge | null, remark: string, notes: Array<Note>, };

export type Phase = "setup" | "forward" | "backward" | "optimizer" | "zero_grad" | "user";

export type PhaseRow = { phase: Phase, name: string, levels: StepLevels, };

export type Phrase = { text: string, batch_scale: number | null, };

export type Piece = { id: AllocationId, first: number, last: number, offset: number, bytes: number, is_match: boolean, };

export type Pin = { id: string, device: number, event: number | null, text: string, author: string | null, created_at: string, };

export type Place = { key: string, name: string, function: string | null, file: string | null, source: string | null, is_library: boolean, };

export type PredictedBand = { key: string, bytes: Array<number>, };

export type Range = { start: number, end: number, name: string | null, previous: [number, number] | null, next: [number, number] | null, total: Turnover, rows: Array<RangeRow>, left_out: number, };

export type RangeRow = { place: Place, allocated_bytes: number, freed_bytes: number, left_bytes: number, left_count: number, };

export type RecordedAnswer = { modules: Array<string>, batch: number | null, length: number | null, is_sharded: boolean, ranks: number | null, };

export type Rejected = { name: string, code: string, message: string, };

export type RemedyRow = { is_chosen: boolean, outcome: string, title: string, cost: string, peak_bytes: number, low_bytes: number, high_bytes: number, is_lower_bound: boolean, assumes: string | null, edits: Array<string>, scenario: Scenario, query: string, };

export type ReplayWords = { quality: Badge, text: string, };

export type Scenario = { batch_scale: number | null, length_scale: number | null, accumulate: number | null, optimizer: Optimizer | null, fused: boolean, offload_optimizer: boolean, weights: WeightType | null, lora_rank: number | null, freeze: string | null, flash_attention: boolean, loss_chunks: number | null, amp: boolean, checkpoint: boolean, checkpoint_segments: number | null, ranks: number | null, zero_stage: number | null, recorded_ranks: number | null, inference: boolean, free_waste: boolean, expandable_segments: boolean, max_split_size_mb: number | null, };

export type SegmentHistory = { axis: Axis, edges: Array<number>, events: Array<number>, highest_bytes: number, bands: Array<ArenaBand>, allocated_bytes: Array<number>, cursor: number, };

export type SegmentMap = { address: string, size_bytes: number, is_expandable: boolean, location: string | null, block_count: number, unused_bytes: [number, number], blocks: Array<[AllocationId, number, number, number, LabelId, boolean, number]>, };

export type Series = { key: string, name: string, colour: Colour, is_uncertain: boolean, };

export type Span = { name: string, short_name: string, tint: string | null, start: number, end: number, from: number, to: number, };

export type StackFrame = { location: string, function: string, file: string, is_python: boolean, is_telling: boolean, source: string | null, };

export type StackShare = { amount: Amount, largest_block: AllocationId | null, forward_frames: string | null, stack: Array<StackFrame>, };

export type Status = "applied" | "already" | "unsupported";

export type StepLevels = { from: number, to: number, peak_event: number, peak_bytes: number, end_allocated_bytes: number, max_allocated_bytes: number, end_reserved_bytes: number, max_reserved_bytes: number, };

export type StepRow = { number: number | null, levels: StepLevels, phases: Array<PhaseRow>, };

export type Steps = { paging: Paging, steps: Array<StepRow>, };

export type Stripe = { segment: number, first: number, last: number, offset: number, bytes: number, reserved_at: number | null, location: string | null, };

export type TensorShare = { amount: Amount, largest_block: AllocationId | null, module: string | null, tensor: string | null, };

export type TreeRow = { key: string, name: string, depth: number, copies: number, is_even: boolean, odd_bytes: number | null, is_numbered: boolean, call: string | null, amount: Amount, cells: Array<number>, };

export type Turnover = { allocated_bytes: number, freed_bytes: number, left_bytes: number, left_count: number, };

export type UnderSettings = { name: string, reserved_bytes: number, smallest_capacity_bytes: number, };

export type Usage = { in_use_bytes: number, pending_bytes: number, rounding_bytes: number, free_bytes: number, held_bytes: number, reserved_bytes: number, empty_segment_bytes: number, largest_free_bytes: number, };

export type VerdictWords = { fits: boolean, usable_bytes: number, brief: string, answer: string, details: Array<Phrase>, };

export type WeightType = "bfloat16" | "int8" | "int4";
