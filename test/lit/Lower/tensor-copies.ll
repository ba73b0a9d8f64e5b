; RUN: ptx2amd-opt --arch gfx1200 --passes=lower-tensor-copies %s | FileCheck %s

declare void @ptx.tensor.copy(i32, i32, i32, i1, i32, i64, i32, i64, i32, i32, i32, i32, i32)

; Loads on both sides of a barrier are served together.
; CHECK-LABEL: @after_barriers(
; CHECK-COUNT-2: call i32 @__ptx_tensor_ticket
; CHECK-COUNT-2: call void @__ptx_tensor_post
; CHECK: call i32 @__ptx_tensor_block_load_tile2
; CHECK-NOT: call {{.*}}@__ptx_tensor
; CHECK: ret void
define amdgpu_kernel void @after_barriers(i64 %map) {
  %thread = call i32 @llvm.amdgcn.workitem.id.x()
  %issues = icmp eq i32 %thread, 0
  call void @llvm.amdgcn.s.barrier()
  br i1 %issues, label %first, label %between
first:
  call void @ptx.tensor.copy(i32 0, i32 2, i32 0, i1 false, i32 8, i64 %map, i32 128, i64 0, i32 0, i32 0, i32 0, i32 0, i32 0)
  br label %between
between:
  call void @llvm.amdgcn.s.barrier()
  br i1 %issues, label %second, label %end
second:
  call void @ptx.tensor.copy(i32 0, i32 2, i32 0, i1 false, i32 8, i64 %map, i32 256, i64 0, i32 0, i32 0, i32 0, i32 0, i32 0)
  br label %end
end:
  ret void
}

; A producer waits, so only its own wave can share the copy. Helpers follow it through the wait.
; CHECK-LABEL: @producer(
; CHECK: call void @__ptx_tensor_wave_load_tile2(i32 0, i32 0, i32 %
define amdgpu_kernel void @producer(i64 %map, ptr addrspace(3) %flag) {
  %thread = call i32 @llvm.amdgcn.workitem.id.x()
  %issues = icmp eq i32 %thread, 0
  call void @llvm.amdgcn.s.barrier()
  br i1 %issues, label %enter, label %end
enter:
  call void @llvm.amdgcn.wave.barrier()
  br label %wait
wait:
  %state = load atomic i32, ptr addrspace(3) %flag acquire, align 4
  %free = icmp ne i32 %state, 0
  br i1 %free, label %copy, label %wait
copy:
  call void @ptx.tensor.copy(i32 0, i32 2, i32 0, i1 false, i32 8, i64 %map, i32 128, i64 0, i32 0, i32 0, i32 0, i32 0, i32 0)
  br label %end
end:
  ret void
}

; Some threads are one barrier ahead, so they would not come to an added one with the rest.
; CHECK-LABEL: @skewed(
; CHECK: call void @__ptx_tensor_wave_load_tile2
define amdgpu_kernel void @skewed(i64 %map) {
  %thread = call i32 @llvm.amdgcn.workitem.id.x()
  %lags = icmp ult i32 %thread, 64
  br i1 %lags, label %lag, label %both
lag:
  call void @llvm.amdgcn.s.barrier()
  br label %both
both:
  %issues = icmp eq i32 %thread, 0
  call void @llvm.amdgcn.s.barrier()
  br i1 %issues, label %copy, label %end
copy:
  call void @ptx.tensor.copy(i32 0, i32 2, i32 0, i1 false, i32 8, i64 %map, i32 128, i64 0, i32 0, i32 0, i32 0, i32 0, i32 0)
  br label %end
end:
  ret void
}
