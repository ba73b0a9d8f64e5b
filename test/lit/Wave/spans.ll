; RUN: ptx2amd-opt --arch gfx1200 --passes=choose-mapping,dispatch-lanes,verify %s | FileCheck %s

; The barrier ends the span, in each round of the loop. Sites outside it get no gate, and values stay where they are.
; CHECK-LABEL: @between_barriers(
; CHECK:       %early = call i32 @ptx.reduce.add(i32 %tid, i32 -1)
; CHECK-NOT:   site
; CHECK:       %late = call i32 @ptx.reduce.add(i32 %early, i32 -1)
; CHECK-NOT:   site
; CHECK:       dispatch:
; CHECK:       done:
; CHECK-NEXT:  br label %barrier
define amdgpu_kernel void @between_barriers(ptr addrspace(1) %word, i1 %again) {
  %tid = call i32 @llvm.amdgcn.workitem.id.x()
  br label %round
round:
  %early = call i32 @ptx.reduce.add(i32 %tid, i32 -1)
  call void @ptx.barrier(i32 0, i32 0, i1 true)
  br label %spin
spin:
  %held = atomicrmw xchg ptr addrspace(1) %word, i32 1 acquire
  %free = icmp eq i32 %held, 0
  br i1 %free, label %inside, label %spin
inside:
  store atomic i32 0, ptr addrspace(1) %word release, align 4
  call void @ptx.barrier(i32 0, i32 0, i1 true)
  %late = call i32 @ptx.reduce.add(i32 %early, i32 -1)
  br i1 %again, label %round, label %end
end:
  ret void
}

; Under the lock, one address gives each lane another value. So the branch on it needs a second span.
; CHECK-LABEL: @reads_under_the_lock(
; CHECK:       {{^}}dispatch:
; CHECK:       {{^}}dispatch{{[0-9]+}}:
define amdgpu_kernel void @reads_under_the_lock(ptr addrspace(1) %word, ptr addrspace(1) %count) {
  br label %spin
spin:
  %held = atomicrmw xchg ptr addrspace(1) %word, i32 1 acquire
  %free = icmp eq i32 %held, 0
  br i1 %free, label %inside, label %spin
inside:
  %ticket = load i32, ptr addrspace(1) %count
  %next = add i32 %ticket, 1
  store i32 %next, ptr addrspace(1) %count
  store atomic i32 0, ptr addrspace(1) %word release, align 4
  call void @ptx.barrier(i32 0, i32 0, i1 true)
  %odd = trunc i32 %ticket to i1
  br i1 %odd, label %left, label %right
left:
  call i32 @ptx.reduce.add(i32 1, i32 -1)
  ret void
right:
  call i32 @ptx.reduce.add(i32 2, i32 -1)
  ret void
}

; One role's branch is the span, and the other's sites get no gate.
; CHECK-LABEL: @roles(
; CHECK:       {{^}}consumer:
; CHECK-NEXT:  call i32 @ptx.reduce.add
; CHECK-NEXT:  br label %end
; CHECK:       dispatch:
define amdgpu_kernel void @roles(ptr addrspace(1) %word) !reqd_work_group_size !{i32 256, i32 1, i32 1} {
  %tid = call i32 @llvm.amdgcn.workitem.id.x()
  %produces = icmp ult i32 %tid, 128
  br i1 %produces, label %producer, label %consumer
producer:
  br label %spin
spin:
  %held = atomicrmw xchg ptr addrspace(1) %word, i32 1 acquire
  %free = icmp eq i32 %held, 0
  br i1 %free, label %inside, label %spin
inside:
  store atomic i32 0, ptr addrspace(1) %word release, align 4
  br label %end
consumer:
  call i32 @ptx.reduce.add(i32 %tid, i32 -1)
  br label %end
end:
  ret void
}

declare i32 @ptx.reduce.add(i32, i32) convergent
declare void @ptx.barrier(i32, i32, i1) convergent
