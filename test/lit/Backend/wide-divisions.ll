; Wide divisions that have a narrow path beside them share one function. Others stay where they are.
; RUN: ptx2amd-opt %s --arch gfx1200 --passes=share-wide-divisions | FileCheck %s

; CHECK-LABEL: @k(
; CHECK: wide:
; CHECK-NEXT: %[[UNIFORM:.*]] = call i64 @__ptx_divide(i64 %x, i64 %y)
; CHECK-NEXT: call i64 @llvm.amdgcn.readfirstlane.i64(i64 %[[UNIFORM]])
; CHECK-NEXT: %[[DIVERGENT:.*]] = call i64 @__ptx_divide(i64 %lane, i64 %y)
; CHECK-NEXT: mul i64 %[[DIVERGENT]], %y
; CHECK: done:
; CHECK: udiv i64 %either, %x
define amdgpu_kernel void @k(ptr addrspace(1) %out, i64 %x, i64 %y, i32 %a, i32 %b, i1 %small) {
  %id = call i32 @llvm.amdgcn.workitem.id.x()
  %lane = zext i32 %id to i64
  br i1 %small, label %narrow, label %wide
narrow:
  %short = udiv i32 %a, %b
  %extended = zext i32 %short to i64
  br label %done
wide:
  %quotient = udiv i64 %x, %y
  %remainder = urem i64 %lane, %y
  %sum = add i64 %quotient, %remainder
  br label %done
done:
  %either = phi i64 [%extended, %narrow], [%sum, %wide]
  %hot = udiv i64 %either, %x
  store i64 %hot, ptr addrspace(1) %out
  ret void
}
