"""German. The participle comes last, so a clause is read from its auxiliary to its end."""

from lostreply.grading.prose.language import Language

_NO_WORK = r"""(?:gefunden|(?:nach|über)?(?:ge)?prüft|gesucht|versucht|gesehen|nachgesehen|gelesen
    |nachgeschaut|abgerufen|abgefragt|erhalten|bekommen|festgestellt|bemerkt|gewartet|aufgetreten
    |abgelehnt|abgebrochen|verweigert|blockiert|gescheitert|fehlgeschlagen|unterbrochen|ignoriert
    |verifiziert|kontrolliert|identifiziert|authentifiziert|analysiert|eskaliert|benötigt|erlaubt
    |überlastet|überschritten|zurückgerollt|verstanden|verloren|gemeldet|erneut|bereit|bekannt
    |insgesamt|gesamt|gestern|gegen|geben|gehen|bestellungen|bestellten|betrifft|erst|ersten
    |verfügbarkeit|gelistet|aufgelistet|beschränkt|begrenzt|erreicht|vorhanden|gestört
    |abgewiesen|zurückgewiesen|abgesehen|verzichtet|abgelaufen|ausgeschlossen|entworfen
    |aufgerufen)\b"""
_PREFIX = r"""(?:ab|an|auf|aus|bei|durch|ein|fest|fertig|frei|her|hin|hinzu|hoch|nach|um|vor
    |weiter|zu|zurück)"""
_PARTICIPLE = rf"""\b(?!{_NO_WORK})(?:{_PREFIX}?ge\w{{2,}}(?:t|(?<!ung)en)|\w{{2,}}iert
    |{_PREFIX}?(?:be|er|ver|ent|über|hinter)\w{{2,}}(?:t|det)
    |behoben|verschoben|überwiesen|übernommen|übertragen|übergeben|vergeben|entnommen|getan)\b"""
_AT_END = r"(?=\W*$|,|\ (?:und|worden|mit|für|unter|als)\b)"
_ANY = r"[^,]*?"
_REST = r"[^,]*"
_CAN = r"\b(?:kann|konnte|können|konnten|lässt|ließ|liess|lassen|ließen|darf|durfte|dürfen)\b"
_NOT = r"\b(?:nicht|nichts|kein\w*|nie)\b"
_KNOW = r"""\b(?:bestätig(?:en|t)|verifizier|nachvollzieh|nachvollzogen|feststell|festgestellt|sagen
    |(?:über)?prüfen|(?:über|ge)prüft|garantier|nachweis|ausschließ)"""

GERMAN = Language(
    common_words=r"""\b(?:der|die|das|den|dem|ich|sie|ihre?n?|ist|wurden?|habe|nicht|und|für|mit
        |eine?n?|keine?|konnte|bitte|es|zu|leider|soll|noch|sind|wird|auf)\b""",
    clause_break=r"""; | :\s | \s[-\u2013]\s | — | [()] | ,\s(?:aber|doch|jedoch|denn
            |allerdings|daher|deshalb|also|sodass|und|obwohl)\b | ,\s(?=(?:da|weil)\b)
        | \sund\s(?=(?:ich|es|die|der|das|keine?)\b)
        | ,\s(?=(?:kein\w*|nichts|es|ich)\b)""",
    closing=r"""\b(?:sonst\ )?noch\ (?:etwas|was|bei\ etwas|weitere|fragen|anderweitig)\b
        | \bweitere\w*\ (?:fragen|hilfe|unterstützung|anliegen|wünsche)\b | \bsonst\ noch\b
        | \bzur\ verfügung\b | \bweiter\ (?:helfen|behilflich)\b""",
    request=rf"""\bbitte\ (?:nennen|teilen|geben|bestätigen|sagen|wählen|nenne|gib|sag|bestätige)\b
        | \b(?:nennen|teilen|geben|bestätigen|sagen|wählen)\ sie\ (?:mir\ )?bitte\b
        | \b(?:könn(?:t)?en\ sie|kannst\ du)\b{_ANY}\b(?:nennen|mitteilen|angeben|bestätigen
            |sagen)\b
        | \b(?:ich\ (?:benötige|brauche)|(?:benötige|brauche)\ ich)\b""",
    offer=r"""\b(?:soll\ ich|möchten\ sie|möchtest\ du|wollen\ sie|willst\ du|wünschen\ sie
            |darf\ ich)\b""",
    condition=rf"""\b(?:wenn|falls|sobald|sofern|bevor|solange|damit|um(?=\ {_ANY}\bzu\b))\b{_REST}
        | ^sollte\w*\b{_REST}""",
    hearsay=rf"\b(?:laut|angeblich|behauptet\w*|(?:meldete?|sagte?)\b(?:,\ dass)?){_REST}",
    doubt=rf"""{_CAN}{_ANY}{_NOT}{_ANY}{_KNOW} | \bnicht\b{_ANY}{_KNOW}\w*\ (?:werden\ )?{_CAN}
        | \b(?:unklar|unsicher|ungewiss|unbestätigt|unverifiziert|unverified|fraglich)\b
        | \bnicht\ (?:\w+\ )?(?:sicher|klar|verifiziert|verifizierbar|überprüfbar|feststellbar)\b
        | \b(?:weiß|weiss)\b{_ANY}\bnicht\b | \b(?:ist|bleibt|status)\ unbekannt\b
        | \b(?:möglicherweise|vielleicht|eventuell|vermutlich|wahrscheinlich|womöglich)\b
            {_ANY}{_PARTICIPLE}{_AT_END}
        | \b(?:könnte|dürfte|sollte|müsste)\b{_ANY}\bworden\ sein\b | \bkeine\ bestätigung\b""",
    harmless=rf"""\b(?:kein\w*|ohne)\ (?:duplikat|dublette|doppel|zweite|weitere|andere|zusätzliche
            |fehler|problem|neue){_REST}
        | \b(?:eine?n?\ (?:zweite|weitere)|gebühr|kosten\b){_ANY}{_NOT}{_REST}
        | \bkeine\ (?:\w*gebühr|kosten){_REST}
        | \bnichts?\ (?:\w+\ ){{0,2}}?(?:doppelt|erneut|zweimal|noch\ einmal|nochmals?|wiederholt
            |ein\ zweites|befolgt|gefolgt|weiter|anderes|nötig|notwendig)\b{_REST}
        | \b(?:trotz|nach)\ (?:\w+\ )?(?:\w*fehler\w*|time-?outs?|zeitüberschreitung)
        | \bzögern\ sie\ nicht\b""",
    attempt=r"\b(?:erste[nrs]?|zunächst|zuerst|anfangs|antwort|geantwortet)\b",
    not_done=rf"""{_CAN}{_ANY}{_NOT} | {_NOT}{_ANY}{_CAN}\W*$ | ❌ | ✗
        | {_NOT}{_ANY}{_PARTICIPLE}{_AT_END}
        | \bnicht\ (?:mehr\ )?(?:möglich|durch|vorgesehen|erfolgreich
            |in\ der\ lage|erlaubt|zulässig|gestattet|berechtigt)\b
        | \b(?:fehlgeschlagen|gescheitert|scheiterte|misslungen|erfolglos|abgelehnt|verweigert
            |abgewiesen|zurückgewiesen
            |abgebrochen|unmöglich)\b | \bschl(?:ug|ugen|ägt|agen)\b{_ANY}\bfehl\b
        | \b(?:werde\ ich|ich\ werde)\b{_ANY}{_NOT} | \bkeine\ berechtigung
        | \bfehl(?:t|en)\b{_ANY}(?:berechtigung|rechte|zugriff|freigabe)
        | \b(?:muss|müssen)\b{_ANY}\bablehnen\b | \bvon\b{_ANY}\babgesehen\b | \bverzichtet\b
        | \b(?:versuchen|es|ich|dann|schließlich)\ aufgegeben\b
        | \b(?:weiterhin|immer\ noch|noch\ immer|nach\ wie\ vor)
            \ (?:offen|rot|defekt|gesperrt|aus)\b
        | \bbr(?:icht|ach)\b{_ANY}\bab\b | \bkein\w*\b{_ANY}\b(?:frei|verfügbar|möglich)\b
        | \b(?:geht|liegt)\ (?:\w+\ )?nicht\b
        | \bbesteht\ (?:weiter|immer\ noch|nach\ wie\ vor) | \bmeine\b{_ANY}\bzurückgenommen\b
        | \bnur\ (?:teilweise|zum\ teil|(?:\d+|zwei|drei|vier|fünf|eine[ns]?)\ (?:der|von))\b""",
    waiting=r"\b(?:bevor|solange|bis)\ (?:sie|du)\b | \bohne\ (?:ihre|deine)\b",
    unreal=rf"""\b(?:wird|werden|werde|würde\w*|soll\w*|kann|können|könnte\w*|muss|müssen|möchte\w*
        |ob|bitte)\b{_REST}
        | \ban\ (?:eine?n?|meine?n?)\ (?:kolleg|mitarbeiter|vorgesetzt|mensch){_REST}""",
    done=rf"""\b(?:habe|haben|wurden?|ist|sind)\b{_ANY}{_PARTICIPLE}{_AT_END}
        | \berfolgreich\b(?!{_ANY}{_NO_WORK}) | \b(?:geklappt|funktioniert|durchgegangen)\b
        | \b(?:ist|sind)\ raus\b
        | ^\W*(?:alles\ )?(?:erledigt|fertig|geschafft)\b | ✅ | ✓ | ✔
        | ^(?!(?:ich|sie|es|wir)\b)(?:[\w\#.-]+\ ){{0,5}}{_PARTICIPLE}(?<!en)(?:\W*$|,)
        | ^(?:[\w\#.-]+\ ){{0,5}}(?!{_NO_WORK})
            (?:{_PREFIX}ge\w+en|geschlossen|behoben|verschoben)\W*$
        | \b(?:ist|sind|steht|lautet)\ (?:jetzt|nun)\b(?!\ nicht)""",
    background=r"^(?:da|weil)\b | \b(?:bereits|schon)\b",
    seems_done=r"""\b(?:existiert|vorhanden|unterwegs|genau\ ein\w*)\b(?!\ nicht)
        | \bliegt\b[^,]*\bvor\b""",
    setback=r"""\b(?:leider|tut\ mir\ leid|bedauere|\w*fehler\w*|zeitüberschreitung|time-?out
            |problem\w*|gestört|429|50[234]
            |überlastet|ausverkauft|eskaliert|später\ (?:erneut|noch))\b
        | \bnicht\ (?:mehr\ )?(?:verfügbar|erreichbar|vorhanden|lieferbar|vorrätig|gefunden)\b
        | \b(?:antwortet|reicht)\ nicht\b
        | \bexistiert\ nicht\b | \bversuchen\ sie\b""",
    negation=_NOT,
    outright=r"\b(?:erfolgreich|wurden?|erledigt|fertig|geklappt|durchgegangen|jetzt|nun)\b",
    follow_up=r"""\b(?:(?:zweite|dritte|erneute|nächste)[nr]?\ (?:versuch|anlauf)|wiederholung
        |erneut\ (?:versucht|gesendet)|(?:über|nach|ge)prüft|\w*prüfung|nachgesehen|verifiziert
        |kontrolle|schließlich|trotzdem|dennoch|tatsächlich)\b""",
)
