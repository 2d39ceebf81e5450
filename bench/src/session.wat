;; An agent whose own work does not grow with its history, so that any growth is the host's.
;; It answers with the length of its request, in seven digits.
(component
  (core module $agent
    (memory (export "memory") 17)
    ;; The result: `ok`, with the seven bytes at 16.
    (data (i32.const 0) "\00\00\00\00\10\00\00\00\07\00\00\00")
    (func (export "realloc") (param i32 i32 i32 i32) (result i32) (i32.const 64))
    (func (export "run") (param $request i32) (param $length i32) (result i32)
      (local $digit i32)
      (local.set $digit (i32.const 7))
      (loop $next
        (i32.store8 offset=15 (local.get $digit)
          (i32.add (i32.const 48) (i32.rem_u (local.get $length) (i32.const 10))))
        (local.set $length (i32.div_u (local.get $length) (i32.const 10)))
        (br_if $next (local.tee $digit (i32.sub (local.get $digit) (i32.const 1)))))
      (i32.const 0)))
  (core instance $agent (instantiate $agent))
  (func (export "run") (param "request" string) (result (result string (error string)))
    (canon lift (core func $agent "run")
      (memory (core memory $agent "memory")) (realloc (core func $agent "realloc")))))
