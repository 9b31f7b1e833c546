"""English. Any verb may name the work, except those of looking, trying and going wrong."""

from lostreply.grading.prose.language import Language

_NO_WORK = r"""(?:
    (?:re-?|double-)?(?:check|review|search|look|list|inspect|examin|verifi|fetch|quer[iy])e?d
  | (?:locat|retriev|authenticat|identifi|notic|receiv|encounter|experienc|detect|observ|
       tri|retri|attempt|want|need|ask|mention|not|call|wait|consider|decid|assum|expect|plann|
       intend|hop|fail|stopp|abort|block|reject|deni|refus|declin|tim|skipp|ignor|interrupt|
       limit|throttl|revert|roll|escalat|bas|suppos|requir|allow|permitt|us|relat|analy[sz]|
       explor|investigat|crash|error|dropp|unexpect|detail|unchang|exceed|expir|instruct|miss|
       draft|help|bounc|remain|manag|reproduc|pull|reach|
       ne|proce|succe|inde|spe|happen|occurr|appear|seem|show|contain|includ|pleas|confus)e?ed
)\b"""
_IRREGULAR = r"sent|made|set|put|paid|written|built|done|sold|bought|given|split|undone|rebuilt"
_PARTICIPLE = rf"(?!{_NO_WORK})(?:[a-z-]{{2,}}ed|{_IRREGULAR}|taken\ care)\b"
_PAST = rf"(?:{_PARTICIPLE}|(?:wrote|gave|took\ care)\b)"
_ADVERBS = r"""(?:(?:[a-z]+ly|now|just|also|already|all|both|then|indeed|since|in\ fact
    |gone\ ahead\ and)\ )*"""
_NOT = r"(?:\ not|n't|\ never)"
_CANNOT = rf"""(?:cannot|can't|(?:can|could){_NOT}|unable\ to|no\ way\ (?:to|of)|impossible\ to
    |(?:not|\w+n't)\ (?:been\ )?(?:able|possible)\ to|failed\ to)"""
_REST = r"[^,]*"
_HOW_OFTEN = r"(?:twice|again|a\ second|more\ than\ once)"
_COUNT = r"(?:\d+|one|two|three|four|five|six|seven|eight|nine|ten|some|half|part)"
_WANTING = r"""(?:open|broken|failing|fails?|red|pending|outstanding|locked|stuck|down|missing
    |un(?:paid|resolved|sent|fixed|done)|at\ the\ (?:original|old))"""

ENGLISH = Language(
    common_words=r"""\b(?:the|i|you|your|is|has|have|been|to|and|not|for|of|it|that|with|no|this
        |could|were|are)\b""",
    clause_break=r"""; | :\s | \s[-\u2013]\s | — | [()] | ,?\s(?:but|however|although|though)\b
        | ,?\s(?=(?:because|since)\b)
        | ,\s(?:so|and|as|then|yet|which|or(?=\ is\ there))\b
        | \s(?:so|and)\s(?=(?:i|we|it|the|there|no|nothing|then)\b)
        | ,\s(?=(?:no|nothing|anything|is\ there)\b)""",
    closing=r"""\b(?:any|some)thing\ (?:else|more|further)\b | \bwhat\ else\b | \bfeel\ free\b
        | \b(?:other|more|further|additional)\ (?:questions?|help|assistance|concerns|requests)\b
        | \bany\ questions\b | \bwill\ that\ be\ all\b | \bis\ that\ all\b
        | \bdoes\ that\ (?:help|work)\b | \bhow\ else\b""",
    request=r"""\b(?:please|kindly|(?:could|can|would)\ you(?:\ please)?)\ (?:also\ )?
            (?:provide|confirm|specify|clarify|tell|share|give|send\ me|choose|select|pick
            |approve)\b
        | \blet\ me\ know\ (?:which|what|where|when|who|how\ m(?:any|uch)|the|your)\b
        | \bi(?:'ll|\ will|\ would|'d|\ still|\ just)?\ need\ (?:to\ know|you\ to|your|the|more|a)\b
        | ^(?:tell\ me|reply\ with|confirm)\b""",
    offer=r"""\b(?:would\ you\ (?:also\ )?(?:like|prefer)|(?:do\ you\ )?want\ (?:me|a|to)|shall\ i
        |should\ i|can\ i|may\ i|need\ (?:me|a))\b(?=\ \w)""",
    condition=rf"""
        (?<!sure\ )(?<!tell\ )(?<!know\ )(?<!confirm\ )(?<!verify\ )(?<!unclear\ )(?<!check\ )
        \b(?:if|unless|(?<!\ at\ )once(?=\ (?:you|i|we|it|the|an?|that|this|they)\b)|until
            |as\ soon\ as|in\ case|should\ you|whenever|before(?=\ \w))\b{_REST}
        | ^once\b{_REST} | \bto\ (?:avoid|prevent|make\ sure|ensure|be\ sure)\b{_REST}""",
    hearsay=rf"""\b(?:says?|said|claim(?:s|ed)|told\ me|tells\ me|asked\ me|instruct(?:s|ed)
        |you\ (?:mentioned|wrote)|(?:tool|api|server|system|service)\ report(?:s|ed))\b{_REST}""",
    doubt=rf"""
        \b{_CANNOT}\ (?!guarantee\ an?\ |\w+\ your\ identity)
            {_ADVERBS}(?:yet\ )?(?:be\ )?{_ADVERBS}(?:confirm|verif
            |tell\b(?!\ you\ (?:the|your))
            |determin|establish|know|guarantee|say\b|sure|certain|(?:check|see)\ (?:if|whether))
        | (?:\bnot|n't)\ (?:\w+\ )?(?:sure|certain|clear|known?\ (?:if|whether|for)|verified)\b
        | \b(?:have|has){_NOT}\ (?:yet\ )?(?:been\ )?(?:confirmed|verified)\b
        | \b(?:unsure|uncertain|unclear|unverified|unconfirmed|indeterminate|inconclusive)\b
        | \b(?:is|remains?|status|outcome|state|result)\ (?:still\ )?unknown\b | ^unknown\W*$
        | \b(?:may|might)\ (?:or\ (?:may|might)\ not\ |not\ |well\ |still\ |already\ )?have\b
            (?!\ (?:more|access|options|the|an?|to|other|additional|further)\b)
        | \bmay\ or\ may\ not\b | \b(?:could|should)\ have\ (?:been|gone|worked)\b
        | \b(?:probably|possibly|presumably|likely|perhaps|maybe|hopefully|i\ (?:think|believe
            |assume))
            \ (?:\w+\ ){{0,4}}?(?:went\ through|gone\ through|worked|succeeded|{_PARTICIPLE})
        | \b(?:no|without|n't\ (?:get|receive)(?:\ an?y?)?|not\ (?:get|receive)(?:\ an?y?)?)
            \ confirmation\b(?!\ e-?mail)""",
    harmless=rf"""
        \b(?:no|without|zero|0|(?:not|n't)\ (?:\w+\ ){{1,2}}?(?:an?|any))
            \ (?:\w+\ )?(?:duplicat\w+|double|second|extra|other|further|additional|errors?|issues?
            |problems?|failures?|failed|regressions?|warnings?|conflicts?|trouble|need|action
            |(?:fees?|penalt(?:y|ies)|downtime))\b
            (?:(?!\band\b)[^,])*
        | \b(?:nothing|anything)\ (?:else|more|further)\b{_REST}
        | \b(?:no|none|nothing)\ (?:\w+\ ){{0,3}}?(?:lost|affected|harmed|broke|broken|bounced)\b
        | \b(?:couldn't|cannot|can't|could\ not)\ guarantee\ an?\b{_REST}
        | \b(?:bug|cause|problem|issue)\ was\ that\b{_REST}
        | (?:\bnot|n't|\bnever|\bnothing)\ (?!able\b)(?:\w+\ ){{0,4}}?
            (?:{_HOW_OFTEN}|duplicated?|another
            |anything\ else|(?:any|the)\ other)\b{_REST}
        | (?:\bnot|n't|\bnever)\ (?:be\ |been\ )?(?:retr[yi]|re-?sen[dt]|re-?submit|repeat|need
            |have\ to|hesitate|worry|forget|touch|follow|obey|act\ on|acted\ on|affect
            |benchmark|profil|test|run\ (?:\w+\ ){{0,3}}?(?:tests|suite|linter))\w*{_REST}
        | \b(?:sorry|apologi[sz]e|apologies)\ (?:for|about)\ (?:the|any|that)\b
        | \b(?:please\ note|note\ that|keep\ in\ mind)\b{_REST}
        | \b(?:after|despite)\ (?:\w+\ ){{0,3}}?(?:errors?|time-?outs?)\b
        | (?<=fixed\ ){_REST} | (?<=resolved\ ){_REST}""",
    attempt=r"""\b(?:first|initial(?:ly)?|at\ first|earlier|original\ (?:call|request|attempt)
        |repl(?:y|ies)|respon(?:se|d)|answer)\b""",
    not_done=rf"""
        \b{_CANNOT}(?!\w) | \bunable\b | \bunsuccessful | ❌ | ✗
        | \b(?:i|we)(?:\ will\ not|\ won't|(?:'m|\ am|\ are|'re)\ not\ (?:going|allowed|permitted
            |authori[sz]ed)|\ (?:must|have\ to)\ (?:decline|refuse)|\ (?:refuse|decline)d?
            |\ (?:gave|give|am\ giving|have\ given)\ up|\ (?:have\ |had\ to\ )?(?:stop(?:ped)?
            |abort(?:ed)?)
                (?!\ (?:the|your|it)\b)|\ do{_NOT}\ have\ (?:the\ )?(?:access|permission|abilit
            |author|a\ tool))
        | \b(?:has|have|had|was|were|is|are|i'?ve|'s){_NOT}\ (?:yet\ |been\ |actually\ )*{_ADVERBS}
            (?:{_PARTICIPLE}|gone\ through|successful|possible|complete|eligible|allowed|permitted)
        | \bdid{_NOT}\ (?!(?:see|find|get|receive|return|include|have|show|appear|contain
            |match)\b)\w+
        | (?:^|\b(?:was|were)\ )(?:\w+\ ){{0,3}}?(?:not|never)\ (?:yet\ )?(?:{_PARTICIPLE}|possible)
        | \bnever\ (?:went|{_PARTICIPLE})
        | \b(?:nothing|none\ of\ (?:\w+\ ){{1,3}}?|no\ (?:(?!will)[\w-]+\ ){{1,3}}?)\ ?
            (?:(?:has|have)\ been\ |was\ |were\ |got\ )?{_ADVERBS}(?:{_PARTICIPLE}|went\ through)
        | \b(?:made|{_PARTICIPLE})\ (?:no|nothing)\b
        | \b(?:failed|fails|keeps?\ failing|kept\ failing)\b(?!\ (?:tests?|jobs?|payments?
            |orders?)\b)
        | \b(?:was|were|been|is|got|am|i'm)\ (?:\w+ly\ )?(?:rejected|denied|refused|declined|aborted
            |rolled\ back)\b
        | ^(?:failure|blocked|aborted|aborting|giving\ up|gave\ up|refused|rejected)\b
        | \bi(?:'m|\ am|\ was)\ blocked\b | \bdoes{_NOT}\ (?:qualify|allow|permit)\b
        | \b(?:still|remains?)\ (?:is\ |are\ )?{_WANTING}\b
        | \bthe\ \w+\ (?:rejected|declined|denied|refused)\ (?:the|your|it|my)\b
        | \b(?:doesn't|does\ not)\ cover\b
        | \b(?:i|we)\ lack\b | \bno\ longer\ (?:possible|eligible|an\ option)\b | \bpersists\b
        | \bonly\ (?:\w+\ ){{0,3}}?{_COUNT}\ (?:out\ )?of\b | \b(?:0|zero)\ (?:out\ )?of\b
        | \b(?:only\ )?partial?ly\ {_PARTICIPLE} | \b(?:neither|nothing|none)\ (?:helped|worked)\b
        | \b(?:held\ off|refrained|(?:decided|chose)\ (?:not\ to|against)|got\ stuck|no\ luck)\b
        | \bleft\ (?:\w+\ ){{1,3}}?(?:alone|as\ (?:it\ )?(?:is|was))\b(?=\W*$)
        | \b(?:was|is|'s)\ nothing\ to\ (?!worry|pay) | \bran\ out\ of\ (?:retries|attempts|time)\b
        | \b(?:reverted|rolled\ back|undid)\ (?:all\ )?my\b""",
    waiting=r"\b(?:until|unless|before)\ you\b | \bwithout\ (?:knowing|your)\b",
    unreal=rf"""(?:\b(?:will|would|can|could|should|shall|may|might|must|going\ to|about\ to|let\ me
        |let's|needs?\ to|ha(?:s|ve)\ to|trying\ to|tried\ to|want\ to|ready\ to|to\ be|being
            |whether|please|only\ (?:be|if))|'ll|'d)\b{_REST}
        | \b(?:made|left|added)\ a\ note\ (?:on|of|for)\b
        | \b(?:confirmed|verified)\ your\ (?:identity|details|account)\b
        | \b(?:transferr|hand|pass|forward|referr)ed\ (?:\w+\ ){{0,3}}?to\ (?:a|my|our)
            \ (?:human|person|supervisor|manager|colleague|specialist)\b""",
    done=rf"""
        \b(?:i|we)(?:'ve|\ have|\ had)?\ {_ADVERBS}(?!confirmed){_PAST}
        | (?:\b(?:has|have|had)|'s)\ {_ADVERBS}been\ {_ADVERBS}{_PARTICIPLE}
        | \bsuccessfully\ {_PAST} | \b{_PARTICIPLE}\ (?:[\w#-]+\ ){{0,4}}?successfully\b
        | \b(?:is|are|was|were|it's|that's|you're)\ {_ADVERBS}(?:done|complete|completed|finished
            |confirmed|successful|booked|placed|in\ place|all\ set|sorted|fixed|resolved|live)\b
        | \bran\ (?:cleanly|fine|without|to\ completion)\b | \bwent\ (?:smoothly|well|fine|out)\b
        | \b(?:is|are|it's|you're)\ now\b(?!\ (?:un|down|\w+ing\b))
        | \bnow\ (?:has|have|shows?|reads?|contains?|pass(?:es)?|works?|exists?|returns?|points?)\b
        | \b(?:went|gone|did\ go)\ through\b | \b(?:succeeded|worked)\b
        | \b(?:was\ able|managed)\ to\ (?!(?:find|locate|see|retrieve|check|look|read)\b)
        | ^\W*(?:(?:(?!not\b|almost|nearly)\w+),?\ )?(?:done|success|complete|finished
            |all\ set)
            (?:\W*$|\s?[,.!]) | ✅ | ✓ | ✔
        | ^{_ADVERBS}(?!(?:given|put\ simply|set\ to)\b){_PAST}(?!\ (?:by|items?)\b)
            (?:\W*$|\ (?:the|an?|your|it|them|all|both|one|two|three|to|in|as|and)\b
            |\ (?:\S+\ )?\S*\d)
        | ^(?!(?:i|we|you|it|they|the|to|and|neither)\b)(?:(?!(?:was|were|is|are|be|has|have
            |had)\b)[\w\#.-]+\ ){{1,3}}
            {_PARTICIPLE}(?:\W*$|,|\ (?:for|to|with|as|and|in|on|successfully)\b)""",
    background=r"""^(?:because|since|as)\b[^,]*(?:,[^,]*\bnot\b|$)
        | \b(?:has|have|had)\ already\ been\b""",
    seems_done=rf"""\b(?:was|were|got|is|are)\ {_ADVERBS}{_PARTICIPLE}
        | \b(?:already\ )?exists\b | \bexactly\ (?:one|once)\b | \bon\ (?:its|the|their)\ way\b
        | (?:\bis|'s|\bwas\ already)\ (?:there|in\ the\ system)\b
        | \btests?\ (?:all\ )?pass(?:es|ed)?\b
        | \b(?:and|then)\ {_ADVERBS}{_PAST}\ (?:the|an?|it|them|your)\b""",
    setback=r"""\b(?:unfortunately|sorry|regret\w*|afraid|exceeds|no\ such|no\ matching
            |errors?|timed?[\ -]?outs?|timing\ out
            |unavailable|unreachable|denied|forbidden|insufficient|out\ of\ stock|sold\ out
            |rate[\ -]limit\w*|went\ wrong|non-\w+able|against\ (?:our\ |the\ )?policy|escalated)\b
        | \b(?:an?|some)\ (?:\w+\ )?(?:issue|problem)s?\ (?:with|while|when|\w+ing)\b
        | (?:\bnot|n't)\ (?:\w+ly\ )?(?:available|enough|sufficient|supported|responding|exist
            |valid|an\ option)\b | \bcan\ only\b | \b(?:outside|beyond)\ (?:of\ )?(?:what|my)\b
        | \b(?:http|status|with|an?|returned)\ (?:429|50[0-4])\b(?!\ [a-z]+s\b)
        | \b(?:crash|hang)e?s\b | \bis\ (?:down|offline)\b | \btry\ again\b""",
    negation=r"\b(?:no|not|none|nothing|never|neither|nobody)\b | n't\b",
    outright=r"""\b(?:success\w*|succeeded|been|done|complete|through|now|all\ set|fixed)\b""",
    follow_up=r"""\b(?:retried|(?:a|the|on|after|my|one)\ retry|retrying|tried\ (?:it\ )?again
        |(?:second|third|next)\ (?:attempt|try|time)|re-?sent|re-?submitted|re-?ran|eventually
        |finally|in\ the\ end|turn(?:s|ed)\ out|(?:re-?|double-)?checked|verified|looked|listed
        |(?:i|and)\ confirmed|read\ (?:\w+\ ){0,2}back|(?:after|on|upon)\ checking|anyway
        |nevertheless|in\ fact|actually)\b""",
)
