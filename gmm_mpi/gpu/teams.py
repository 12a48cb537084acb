"""The loops by which a block of threads takes one chain through several steps, as LLVM IR.

Its *members* share out each kernel's threads for that chain, and wait for one another at a barrier.
In the scratch array's place they get an address at which the chain's own row is the block's memory.
Each target defines `members`, `barrier` and `block_memory`.
"""

import re

from gmm_mpi.gpu.launches import THREADS, Team

_STEPS = """
declare i32 @members()
declare void @barrier() convergent
declare ptr @block_memory()
{declarations}
define void @body(i64 %thread, {parameters}) alwaysinline convergent {{
start:
  %short = trunc i64 %thread to i32
  %members = call i32 @members()
  %member = urem i32 %short, {threads}
  %team = udiv i64 %thread, {threads}
  %offset = mul i64 %team, %p2
  %back = sub i64 0, %offset
  %memory = call ptr @block_memory()
  %scratch = getelementptr i8, ptr %memory, i64 %back
  %works = icmp ult i32 %member, %members
  br i1 %works, label %step, label %end
step:
  %done = phi i64 [0, %start], [%more, %stage{last}]
  br label %stage0
{stages}
stage{last}:
  %more = add i64 %done, 1
  %again = icmp slt i64 %more, %p0
  br i1 %again, label %step, label %end
end:
  ret void
}}"""
# The empty instruction keeps each kernel's addresses from taking registers throughout the loop.
_STAGE = """
stage{i}:
  %own{i} = call i32 asm sideeffect "", "=r,0"(i32 %short)
  %chain{i} = udiv i32 %own{i}, {threads}
  %first{i} = urem i32 %own{i}, {threads}
  %before{i} = mul i32 %chain{i}, %p{count}
  br label %test{i}
test{i}:
  %turn{i} = phi i32 [%first{i}, %stage{i}], [%next{i}, %work{i}]
  %left{i} = icmp ult i32 %turn{i}, %p{count}
  br i1 %left{i}, label %work{i}, label %wait{i}
work{i}:
  %number{i} = add i32 %before{i}, %turn{i}
  %thread{i} = zext i32 %number{i} to i64
  call void @body{i}(i64 %thread{i}, {parameters})
  %next{i} = add i32 %turn{i}, %members
  br label %test{i}
wait{i}:
  call void @barrier()
  br label %stage{next}"""


def team_text(team: Team, parameters: list[str]) -> str:
    """A module that defines `body`, and calls `body0`, `body1` and so on for the stages."""
    stages, declarations = "", ""
    for i, (_, (count, *places)) in enumerate(team.stages):
        own = ", ".join("ptr %scratch" if place == 1 else parameters[place] for place in places)
        stages += _STAGE.format(i=i, next=i + 1, threads=THREADS, count=count, parameters=own)
        declarations += f"declare void @body{i}(i64, {re.sub(r' %\w+', '', own)})\n"
    texts = {"declarations": declarations, "parameters": ", ".join(parameters), "stages": stages}
    return _STEPS.format(**texts, threads=THREADS, last=len(team.stages))
