; What every kernel may call, beside the heap.

@ts.zeros = internal constant [16 x i8] zeroinitializer, align 16

; %base to the unsigned power %exponent, modulo 2^64.
define internal i64 @ts.power(i64 %base, i64 %exponent) nounwind memory(none) {
entry:
  br label %step
step:
  %total = phi i64 [1, %entry], [%total.next, %step]
  %square = phi i64 [%base, %entry], [%square.next, %step]
  %left = phi i64 [%exponent, %entry], [%left.next, %step]
  %odd = trunc i64 %left to i1
  %factor = select i1 %odd, i64 %square, i64 1
  %total.next = mul i64 %total, %factor
  %square.next = mul i64 %square, %square
  %left.next = lshr i64 %left, 1
  %end = icmp eq i64 %left.next, 0
  br i1 %end, label %done, label %step
done:
  ret i64 %total.next
}
