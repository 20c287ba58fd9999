/**
 * As `{ ...record, ...changes }`, for busy code that may add a field which the record lacks. On Node 20 such a spread
 * gives each copy a hidden class of its own, and that slows every function which later reads one.
 */
export function copyWith<Fields extends object>(record: Fields, changes: NoInfer<Partial<Fields>>): Fields {
  return Object.assign({}, record, changes);
}
