;; The rest of every guest that is written as text. The guest itself supplies `$main`.
;;
;; Memory: 0 is where imports put their results, 64 is the run's result, 1024 has the guest's
;; literals, 8192 its output, and 65536 whatever the host passes in.

(memory (export "memory") 32)
(global $output (mut i32) (i32.const 8192))
(global $length (mut i32) (i32.const 0))

;; Adds a number to the output, after a space unless it is the first.
(func $say (param $number i64)
  (if (global.get $length) (then (call $put (i32.const 32))))
  (call $digits (local.get $number)))

(func $say_byte (param $at i32) (call $say (i64.load8_u (local.get $at))))
(func $say_word (param $at i32) (call $say (i64.load32_u (local.get $at))))

(func $digits (param $number i64)
  (if (i64.ge_u (local.get $number) (i64.const 10))
    (then (call $digits (i64.div_u (local.get $number) (i64.const 10)))))
  (call $put (i32.add (i32.const 48) (i32.wrap_i64 (i64.rem_u (local.get $number) (i64.const 10))))))

(func $put (param $byte i32)
  (i32.store8 (i32.add (global.get $output) (global.get $length)) (local.get $byte))
  (global.set $length (i32.add (global.get $length) (i32.const 1))))

;; Makes this the whole output.
(func $answer (param $at i32) (param $length i32)
  (global.set $output (local.get $at))
  (global.set $length (local.get $length)))

(func $run (export "run") (param i32 i32) (result i32)
  (call $main)
  (i32.store (i32.const 68) (global.get $output))
  (i32.store (i32.const 72) (global.get $length))
  (i32.const 64))
