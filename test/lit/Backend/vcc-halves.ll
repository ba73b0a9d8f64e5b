; LLVM 22 forgets a pending write of vcc_hi at the next write of vcc_lo.
; RUN: ptx2amd-opt %s --arch gfx1200 --passes=verify --emit=asm | FileCheck %s
; CHECK-LABEL: kernel:
; CHECK: s_{{.*}} vcc_hi,
; CHECK-NEXT: s_wait_alu depctr_sa_sdst(0) depctr_va_vcc(0)

define amdgpu_kernel void @kernel(ptr addrspace(1) %p, i32 %n) {
  %sum = add i32 %n, 7
  %high = call i32 asm sideeffect "", "={vcc_hi},{vcc_hi}"(i32 %sum)
  %lane = call i32 @llvm.amdgcn.workitem.id.x()
  %below = icmp ult i32 %lane, %n
  %chosen = select i1 %below, i32 %high, i32 %lane
  store i32 %chosen, ptr addrspace(1) %p
  ret void
}

; CHECK-LABEL: pair:
; CHECK: s_{{.*}} vcc,
; CHECK-NEXT: s_wait_alu depctr_sa_sdst(0) depctr_va_vcc(0)

define amdgpu_kernel void @pair(ptr addrspace(1) %p, i64 %n) {
  %shifted = shl i64 %n, 7
  %both = call i64 asm sideeffect "", "={vcc},{vcc}"(i64 %shifted)
  store i64 %both, ptr addrspace(1) %p
  ret void
}
