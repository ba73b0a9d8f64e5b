; LLVM 22 would sink the load towards its use, past the barrier that keeps another wave from overwriting the cell.
; RUN: ptx2amd-opt %s --arch gfx1100 --passes=verify --emit=asm | FileCheck %s
; CHECK: ds_load_b32
; CHECK: s_barrier

define amdgpu_kernel void @kernel(ptr addrspace(1) %p, ptr addrspace(3) %cells, i32 %wanted) {
entry:
  %lane = call i32 @llvm.amdgcn.workitem.id.x()
  %cell = getelementptr i32, ptr addrspace(3) %cells, i32 %lane
  %value = load i32, ptr addrspace(3) %cell
  fence syncscope("workgroup") release
  call void @llvm.amdgcn.s.barrier()
  fence syncscope("workgroup") acquire
  %skips = icmp eq i32 %wanted, 0
  br i1 %skips, label %end, label %use
use:
  store i32 %value, ptr addrspace(1) %p
  br label %end
end:
  ret void
}
