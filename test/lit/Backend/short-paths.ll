; The short path reaches the use of the MFMA sooner than the one that LLVM 22 counts wait states along.
; RUN: ptx2amd-opt %s --arch gfx942 --passes=verify --emit=asm | FileCheck %s
; CHECK: %join
; CHECK: s_nop 2
; CHECK: v_add_f32

define amdgpu_kernel void @kernel(ptr addrspace(1) %p, <4 x half> %a, i32 %first, i32 %second) #0 {
entry:
  %sums = call <4 x float> @llvm.amdgcn.mfma.f32.16x16x16f16(<4 x half> %a, <4 x half> %a, <4 x float> zeroinitializer, i32 0, i32 0, i32 0)
  %skips = icmp eq i32 %first, 0
  br i1 %skips, label %long, label %short
long:
  call void @llvm.amdgcn.s.sleep(i32 1)
  call void @llvm.amdgcn.s.sleep(i32 2)
  call void @llvm.amdgcn.s.sleep(i32 3)
  call void @llvm.amdgcn.s.sleep(i32 4)
  br label %join
short:
  call void @llvm.amdgcn.s.sleep(i32 5)
  br label %join
join:
  %sum = extractelement <4 x float> %sums, i32 0
  %twice = fadd float %sum, %sum
  store float %twice, ptr addrspace(1) %p
  ret void
}

attributes #0 = { "amdgpu-agpr-alloc"="0" }
